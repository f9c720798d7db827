/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the two halves of the stand-in for qed and qede share. */
#ifndef MODELS_QED_H
#define MODELS_QED_H

#include <linux/etherdevice.h>
#include <linux/idr.h>
#include <linux/pci.h>
#include <linux/qed/qed_rdma_if.h>

/* Each context gets one page of doorbells. */
#define DOORBELL_BAR 2
#define DOORBELL_PAGES 1024

enum id_kind {
	ID_DOORBELL,
	ID_PD,
	ID_XRCD,
	ID_CQ,
	ID_QP,
	ID_SRQ,
	ID_REGION,
	ID_KINDS
};

/* Opaque to qedr, which passes it back both as the device and as the RDMA context. */
struct qed_dev {
	struct pci_dev *card;
	struct net_device *netdev;
	void __iomem *doorbells;
	bool iwarp;
	struct qedr_dev *qedr; /* set while qedr is attached; changes under the RTNL */
	struct qed_rdma_device limits;
	struct qed_rdma_port port;
	struct ida ids[ID_KINDS];
};

#endif
