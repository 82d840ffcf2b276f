#include "telemetry/progress.h"
