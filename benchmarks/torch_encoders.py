"""Times the image encoders in PyTorch. It runs in the export environment.

Usage: torch_encoders.py THREADS '[[SOURCE, REVISION, PIXELS.npy], ...]'
"""

import json
import sys
import time
from statistics import median

import numpy as np
import torch
import transformers


@torch.inference_mode()
def seconds_an_image(source: str, revision: str, pixels: str, device: str) -> float:
    model = transformers.AutoModel.from_pretrained(source, revision=revision).eval()
    tower, times = getattr(model, "vision_model", model).to(device), []
    for image in torch.from_numpy(np.load(pixels)):
        start = time.perf_counter()
        tower(pixel_values=image[None].to(device)).pooler_output.cpu()
        times.append(time.perf_counter() - start)
    return median(times)


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    print(sum(seconds_an_image(*job, device) for job in json.loads(sys.argv[2])), device)
