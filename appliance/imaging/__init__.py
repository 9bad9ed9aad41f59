"""From files, as hospitals have them, to pixels."""

from appliance.imaging.folders import display_name, find_files
from appliance.imaging.read import read_picture

__all__ = ["display_name", "find_files", "read_picture"]
