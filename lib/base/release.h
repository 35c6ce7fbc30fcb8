#ifndef WR_BASE_RELEASE_H
#define WR_BASE_RELEASE_H

/* free(), but the pages of a large block go back to the system at once. An allocator would keep them for
 * the thread that made the block, and the resident size would then be the sum of every thread's peak. */
void wr_release(void *block);

#endif
