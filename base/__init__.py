"""Find a missing person in camera footage from a photo."""

import os

# These libraries report usage unless told not to, and read the switch when they are imported.
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    ORT_DISABLE_TELEMETRY="1",
)
