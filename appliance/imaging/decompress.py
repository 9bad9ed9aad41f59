"""Child process: a compressed DICOM file on standard input, its pixels on standard output."""

import io
import os
import resource
import sys

import numpy as np
import pydicom
from pydicom import encaps, uid

END_MARKER = b"\xff\xd9"


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold the image
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the codecs print to standard output
    data = pydicom.dcmread(io.BytesIO(sys.stdin.buffer.read()), force=True)
    if data.file_meta.TransferSyntaxUID != uid.RLELossless:
        # The JPEG codecs paint a cut-off stream grey instead of failing.
        frame = next(encaps.generate_frames(data.PixelData, number_of_frames=1))
        if END_MARKER not in frame.rstrip(b"\0")[-16:]:
            sys.exit("truncated")
    buffer = io.BytesIO()
    np.save(buffer, data.pixel_array)
    with output:
        output.write(buffer.getbuffer())


if __name__ == "__main__":
    main()
