#include "tui/dashboard.h"
