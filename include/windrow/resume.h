#ifndef WINDROW_RESUME_H
#define WINDROW_RESUME_H

#include <windrow/config.h>

#endif
