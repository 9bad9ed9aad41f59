"""Convert a language-model checkpoint to GGUF, and record what the source model answers.

Usage: to_gguf.py SOURCE TARGET LLAMA_CPP_FOLDER SIZE
The appliance's own runtime then has to give the same answer.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from PIL import Image, ImageDraw

QUESTION = "Name the colour and the shape in the picture."


def convert(source: Path, target: Path, llama_cpp: Path, sees: bool) -> None:
    command = [sys.executable, str(llama_cpp / "convert_hf_to_gguf.py"), "--model-name", "model"]
    with tempfile.TemporaryDirectory(dir=target) as scratch:
        staged = Path(scratch)
        for file in source.iterdir():
            (staged / file.name).symlink_to(file.resolve())
        options = ["--outtype", "q8_0", "--outfile", str(target / "model.gguf")]
        subprocess.run([*command, scratch, *options], check=True)
        if sees:
            read_in_one_tile(staged / "preprocessor_config.json")
            options = ["--mmproj", "--outtype", "f16", "--outfile", str(target / "mmproj.gguf")]
            subprocess.run([*command, scratch, *options], check=True)


def read_in_one_tile(path: Path) -> None:
    """SmolVLM would enlarge a picture to 13 tiles."""
    processor = json.loads(path.read_text())
    if "max_image_size" in processor:
        processor["size"] = processor["max_image_size"]
        path.unlink()
        path.write_text(json.dumps(processor))


def mend_patch_positions() -> None:
    """transformers 4.57 shrinks SmolVLM's patch coordinates by a millionth before it buckets them,
    which gives each patch its neighbour's position. llama.cpp numbers them as they lie."""
    bucketize = torch.bucketize
    torch.bucketize = lambda values, *rest, **named: bucketize(values + 1e-4, *rest, **named)


def record_reference(source: Path, target: Path, sees: bool, size: int) -> None:
    if sees:
        image = Image.new("RGB", (size, size), "white")
        ImageDraw.Draw(image).ellipse([size // 5, size // 5, size * 4 // 5, size * 4 // 5], "red")
        image.save(target / "reference.png")
        processor = transformers.AutoProcessor.from_pretrained(source)
        processor.image_processor.do_image_splitting = False
        content = [{"type": "image"}, {"type": "text", "text": QUESTION}]
        prompt = processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        inputs = processor(text=prompt, images=[image], return_tensors="pt")
        model = transformers.AutoModelForImageTextToText.from_pretrained(source)
        if model.config.model_type in ("idefics3", "smolvlm"):
            mend_patch_positions()
    else:
        inputs = transformers.AutoTokenizer.from_pretrained(source).apply_chat_template(
            [{"role": "user", "content": QUESTION}],
            add_generation_prompt=True,
            return_tensors="pt",
            return_dict=True,
        )
        model = transformers.AutoModelForCausalLM.from_pretrained(source)
    with torch.no_grad():
        likeliest = model(**inputs).logits[0, -1].float().softmax(-1).topk(20)
    reference = {
        "question": QUESTION,
        "tokens": likeliest.indices.tolist(),
        "probabilities": likeliest.values.tolist(),
    }
    (target / "reference.json").write_text(json.dumps(reference))


def main(source: Path, target: Path, llama_cpp: Path, size: int) -> None:
    sees = "vision_config" in json.loads((source / "config.json").read_text())
    convert(source, target, llama_cpp, sees)
    record_reference(source, target, sees, size or 512)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
