// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Stands in for qede under the stock qedr: a PCI function, and a netdev with nobody on its link. */
#include <linux/module.h>
#include <linux/qed/qede_rdma.h>
#include <linux/rtnetlink.h>

#include "bus.h"
#include "qed.h"

#define DEVICE_ID 0x1656
#define CLASS_ETHERNET 0x020000
#define MAX_MTU 9600

static bool iwarp;
module_param(iwarp, bool, 0444);
MODULE_PARM_DESC(iwarp, "The function speaks iWARP rather than RoCE");

/* Either may come first. The lock guards both. */
static struct qed_dev *the_device;
static struct qedr_driver *rdma_driver;
static DEFINE_MUTEX(attach_lock);

static void attach_qedr(void)
{
	struct qedr_dev *qedr;

	if (!the_device || !rdma_driver)
		return;
	qedr = rdma_driver->add(the_device, the_device->card, the_device->netdev);
	rtnl_lock();
	the_device->qedr = qedr;
	rtnl_unlock();
}

static void detach_qedr(void)
{
	struct qedr_dev *qedr = the_device ? the_device->qedr : NULL;

	if (!qedr)
		return;
	rtnl_lock();
	the_device->qedr = NULL;
	rtnl_unlock();
	rdma_driver->remove(qedr);
}

int qede_rdma_register_driver(struct qedr_driver *driver)
{
	mutex_lock(&attach_lock);
	rdma_driver = driver;
	attach_qedr();
	mutex_unlock(&attach_lock);
	return 0;
}
EXPORT_SYMBOL(qede_rdma_register_driver);

void qede_rdma_unregister_driver(struct qedr_driver *driver)
{
	mutex_lock(&attach_lock);
	detach_qedr();
	rdma_driver = NULL;
	mutex_unlock(&attach_lock);
}
EXPORT_SYMBOL(qede_rdma_unregister_driver);

static int tell_qedr(struct net_device *netdev, enum qede_rdma_event event)
{
	struct qed_dev *device = netdev_priv(netdev);

	if (device->qedr)
		rdma_driver->notify(device->qedr, event);
	return 0;
}

static int model_open(struct net_device *netdev)
{
	netif_carrier_on(netdev);
	return tell_qedr(netdev, QEDE_UP);
}

static int model_close(struct net_device *netdev)
{
	netif_carrier_off(netdev);
	return tell_qedr(netdev, QEDE_DOWN);
}

static int model_set_address(struct net_device *netdev, void *address)
{
	return eth_mac_addr(netdev, address) ?: tell_qedr(netdev, QEDE_CHANGE_ADDR);
}

static int model_set_mtu(struct net_device *netdev, int mtu)
{
	WRITE_ONCE(netdev->mtu, mtu);
	return tell_qedr(netdev, QEDE_CHANGE_MTU);
}

static netdev_tx_t model_transmit(struct sk_buff *packet, struct net_device *netdev)
{
	netdev->stats.tx_packets++;
	netdev->stats.tx_bytes += packet->len;
	dev_consume_skb_any(packet);
	return NETDEV_TX_OK;
}

static const struct net_device_ops netdev_ops = {
	.ndo_open = model_open,
	.ndo_stop = model_close,
	.ndo_set_mac_address = model_set_address,
	.ndo_change_mtu = model_set_mtu,
	.ndo_start_xmit = model_transmit,
};

static int model_probe(struct pci_dev *card, const struct pci_device_id *id)
{
	static const u8 address[ETH_ALEN] = { 0x02, 0x0e, 0x1e, 0x00, 0x00, 0x01 };
	struct net_device *netdev = devm_alloc_etherdev(&card->dev, sizeof(struct qed_dev));
	struct qed_dev *device;
	int err;

	if (!netdev)
		return -ENOMEM;
	device = netdev_priv(netdev);
	device->card = card;
	device->netdev = netdev;
	device->iwarp = iwarp;
	device->doorbells = pcim_iomap(card, DOORBELL_BAR, 0);
	if (!device->doorbells)
		return -ENOMEM;

	SET_NETDEV_DEV(netdev, &card->dev);
	netdev->netdev_ops = &netdev_ops;
	netdev->max_mtu = MAX_MTU;
	netdev->priv_flags |= IFF_LIVE_ADDR_CHANGE;
	eth_hw_addr_set(netdev, address);
	netif_carrier_off(netdev);
	err = dma_set_mask_and_coherent(&card->dev, DMA_BIT_MASK(64));
	err = err ?: devm_register_netdev(&card->dev, netdev);
	if (err)
		return err;

	mutex_lock(&attach_lock);
	the_device = device;
	attach_qedr();
	mutex_unlock(&attach_lock);
	return 0;
}

static void model_remove(struct pci_dev *card)
{
	mutex_lock(&attach_lock);
	detach_qedr();
	the_device = NULL;
	mutex_unlock(&attach_lock);
}

static const struct pci_device_id ids[] = { { PCI_DEVICE(PCI_VENDOR_ID_QLOGIC, DEVICE_ID) }, {} };

/* As on a real host, the function's driver is not the RDMA driver. */
static struct pci_driver driver = {
	.name = "qede",
	.id_table = ids,
	.probe = model_probe,
	.remove = model_remove,
};

static int __init model_init(void)
{
	struct function *card =
		bus__add_function(0, PCI_VENDOR_ID_QLOGIC, DEVICE_ID, CLASS_ETHERNET);

	if (!function__add_bar(card, DOORBELL_BAR, DOORBELL_PAGES * PAGE_SIZE))
		return -ENODEV;
	return bus__start(&driver);
}

static void __exit model_exit(void)
{
	bus__stop();
}

module_init(model_init);
module_exit(model_exit);
MODULE_LICENSE("Dual BSD/GPL");
MODULE_DESCRIPTION("Stands in for qed and qede under the stock qedr");
