#include "telemetry/status.h"
