#include "telemetry/gpus.h"
