/* The card as a PCI function: what a transport, or a test in its place, does with it. */
#pragma once

#include "vm/mlx5/model.h"

#define CARD_BAR_SIZE (16u << 20)
#define CARD_CONFIG_SIZE 256
#define CARD_VECTORS 16

/* The guest's physical memory. A failed read gives zeroes. */
struct card_bus {
	void (*read)(void *context, uint64_t address, void *to, size_t size);
	void (*write)(void *context, uint64_t address, const void *from, size_t size);
	/* For a bus that keeps the MSI-X table itself. If NULL, an interrupt is a write. */
	void (*interrupt)(void *context, unsigned int vector);
	void *context;
};

struct card;

/* @config must outlive the card. */
struct card *card__new(const struct mlx5_config *config, const struct card_bus *bus);
void card__free(struct card *card);

/*
 * Values are as a little-endian CPU sees them. A write has had all its effects when it returns,
 * so a command is finished once its doorbell has been rung.
 */
uint32_t card__read_config(const struct card *card, uint32_t offset, unsigned int size);
void card__write_config(struct card *card, uint32_t offset, unsigned int size, uint32_t value);
uint64_t card__read_bar(struct card *card, uint32_t offset, unsigned int size);
void card__write_bar(struct card *card, uint32_t offset, unsigned int size, uint64_t value);

/* Sets the card's clock and does the work that has come due. */
void card__advance(struct card *card, int64_t now_us);

/* How soon card__advance() may have work, in milliseconds, or -1 for never. */
int card__patience(const struct card *card);
