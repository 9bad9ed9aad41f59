"""Second Reader: an offline second opinion on hard medical images.

>>> import appliance
>>> for result in appliance.score(["images/"], task="melanoma-vs-nevus"):
...     print(result.file, result.status, result.leaning)
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Every entry point passes through here first. These libraries read the switches on import, and
# ONNX Runtime reports from native code, so they are forced rather than defaulted.
TELEMETRY_OFF = {
    "ORT_DISABLE_TELEMETRY": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}
ORT_MAY_REPORT = "onnxruntime" in sys.modules and os.getenv("ORT_DISABLE_TELEMETRY") != "1"
os.environ.update(TELEMETRY_OFF)

__version__ = "0.1.0"
__all__ = ["Assessment", "SetupError", "score"]

if TYPE_CHECKING:
    from appliance.batch import score
    from appliance.domain import Assessment, SetupError


def __getattr__(name: str) -> Any:
    """Import the public API on first use, so that `appliance --help` starts at once."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(
        import_module("appliance.batch" if name == "score" else "appliance.domain"), name
    )
