#ifndef WINDROW_PRODUCER_H
#define WINDROW_PRODUCER_H

#include <windrow/config.h>

#endif
