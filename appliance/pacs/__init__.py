"""The DICOM link: images in, signed reports out."""

import logging

# pynetdicom logs the data sets that it handles.
logging.getLogger("pynetdicom").propagate = False
