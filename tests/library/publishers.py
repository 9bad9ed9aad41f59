"""A local server that answers as the publishers do, with their paging and their faults."""

import hashlib
import io
import json
import re
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from appliance.evaluation.synthetic import draw
from appliance.library.catalogue import catalogue

COUNT = 12
PAGE = 5  # the ISIC Archive gives fewer images than are asked for, too


@cache
def picture(number, kind="JPEG"):
    """Even numbers are ragged, and stand for the serious diagnosis."""
    file = io.BytesIO()
    draw(("ragged", "smooth")[number % 2], 5000 + number).save(file, kind)
    return file.getvalue()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def tarred(files):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def table(header, rows):
    return "\n".join([header, *rows]).encode()


def target(url):
    return re.sub(r"^https://[^/]+", "", url)


def ham10000():
    rows = (f"HAM_{n:07},ISIC_{n:07},{('mel', 'nv')[n % 2]},histo,50.0,male,back" for n in range(COUNT))  # fmt: skip
    labels = table("lesion_id,image_id,dx,dx_type,age,sex,localization", rows)
    parts = [
        zipped({f"ISIC_{n:07}.jpg": picture(n) for n in range(start, start + COUNT // 2)})
        for start in (0, COUNT // 2)
    ]
    listed = [
        {"id": 1, "filename": "HAM10000_metadata.tab", "filesize": 1, "originalFileSize": len(labels), "md5": hashlib.md5(labels).hexdigest()},
        {"id": 9, "filename": "HAM10000_segmentations_lesion_tschandl.zip", "filesize": 1},
        *({"id": n + 1, "filename": f"HAM10000_images_part_{n}.zip", "filesize": len(data), "md5": hashlib.md5(data).hexdigest()} for n, data in enumerate(parts, 1)),
    ]  # fmt: skip
    listing = {"data": {"latestVersion": {"files": [{"dataFile": file} for file in listed]}}}
    return {
        target(catalogue()["ham10000"].address): json.dumps(listing).encode(),
        "/api/access/datafile/1?format=original": labels,
        "/api/access/datafile/2": parts[0],
        "/api/access/datafile/3": parts[1],
    }


def milk10k():
    kinds = ("dermoscopic", "clinical: close-up")
    pairs = [(n, f"ISIC_{n + 100 * k:07}", k) for n in range(COUNT) for k in (0, 1)]
    files = {
        "Metadata.csv": table(
            "lesion_id,image_type,isic_id,attribution,copyright_license,skin_tone_class,MONET_hair",
            (
                f"IL_{n:07},{kinds[k]},{name},MILK study team,CC-BY-NC,3,0.25"
                for n, name, k in pairs
            ),
        ),
        "GroundTruth.csv": table(
            "lesion_id,AKIEC,BCC,BEN_OTH,BKL,DF,INF,MAL_OTH,MEL,NV,SCCKA,VASC",
            (f"IL_{n:07},0,0,0,0,0,0,0,{1 - n % 2},{n % 2},0,0" for n in range(COUNT)),
        ),
        "Supplement.csv": table(
            "isic_id,diagnosis_full",
            (f"{name},{('Melanoma in situ', 'A new kind')[n % 2]}" for n, name, _ in pairs),
        ),
        "Input.zip": zipped(
            {f"Input/IL_{n:07}/{name}.jpg": picture(n + 100 * k) for n, name, k in pairs}
        ),
    }
    return {f"/challenges/milk10k/MILK10k_Training_{name}": data for name, data in files.items()}


def pad_ufes_20():
    rows = (f"PAT_{n},{n},{('MEL', 'NEV')[n % 2]},PAT_{n}_1.png" for n in range(COUNT))
    files = {
        "metadata.csv": table("patient_id,lesion_id,diagnostic,img_id", rows),
        "imgs_part_1.zip": zipped({f"a/PAT_{n}_1.png": picture(n, "PNG") for n in range(COUNT)}),
    }
    listed = [
        {"filename": name, "content_details": {"download_url": f"https://files.example/{name}", "size": len(data), "sha256_hash": hashlib.sha256(data).hexdigest()}}
        for name, data in files.items()
    ]  # fmt: skip
    listing = {target(catalogue()["pad-ufes-20"].address): json.dumps({"files": listed}).encode()}
    return listing | {f"/{name}": data for name, data in files.items()}


def nih_cxr():
    labels, *archives = catalogue()["nih-cxr"].files
    findings = ("Edema|Effusion", "Pneumonia")
    rows = [
        f"{n:08}_000.png,{findings[n % 2]},0,{n + 1},50,M,PA,2682,2749,0.143,0.143"
        for n in range(COUNT)
    ]
    header = "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Sex,View Position,OriginalImage[Width,Height],OriginalImagePixelSpacing[x,y],"
    files = {target(labels.url): table(header, [*rows, "other.png,Hernia,0,99,50"])}
    for n, archive in enumerate(archives):
        films = {f"images/{n:08}_000.png": picture(n, "PNG"), "images/other.png": picture(99)}
        files[target(archive.url)] = tarred(films)
    return files


def credited(jpeg):
    """The ISIC Archive writes a credit into each file, and goes on listing its earlier size."""
    return jpeg[:2] + b"\xff\xfe\x00\x0eISIC Archive" + jpeg[2:]


def isic_page(cursor):
    results = [
        {
            "isic_id": f"ISIC_{n:07}",
            "attribution": f"Clinic {n % 3}",
            "copyright_license": ("CC-0", "CC-BY", "CC-BY-NC")[n % 3],
            "files": {"full": {"url": f"https://files.example/{n}.jpg", "size": len(picture(n))}},
            "metadata": {
                "acquisition": {"image_type": "dermoscopic"},
                "clinical": {"diagnosis_3": ("Melanoma Invasive", "Nevus")[n % 2]},
            },
        }
        for n in range(COUNT)[cursor : cursor + PAGE]
    ]
    following = f"{catalogue()['isic'].address}&cursor={cursor + PAGE}"
    more = cursor + PAGE < COUNT
    return json.dumps({"count": COUNT, "next": following if more else None, "results": results})


@cache
def published():
    images = {f"/{n}.jpg": credited(picture(n)) for n in range(COUNT)}
    return ham10000() | milk10k() | pad_ufes_20() | nih_cxr() | images


class Publishers(BaseHTTPRequestHandler):
    """`server.faults` lists, by path, what goes wrong with the next requests for it."""

    def do_GET(self):
        server = self.server
        start = int(re.sub(r"\D", "", self.headers.get("Range", "0")))
        server.requests.append((self.path, start))
        fault = (server.faults.get(self.path) or [None]).pop(0)
        if self.path.startswith("/api/v2/images/search/"):
            cursor = parse_qs(urlsplit(self.path).query).get("cursor", ["0"])[0]
            body = isic_page(0 if fault == "first page" else int(cursor)).encode()
        else:
            body = server.files.get(self.path)
        if isinstance(fault, int) or body is None:
            return self.send_error(fault or 404)
        if fault == "redirect":
            self.send_response(303)
            self.send_header("Location", f"https://store.example{self.path}")
            return self.end_headers()
        if fault == "damage":
            body = body[:99] + bytes([body[99] ^ 1]) + body[100:]
        if fault == "error page":
            body = b"<html>Please sign in</html>"
        start = 0 if fault == "no ranges" else start
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(body) - start)
        self.end_headers()
        return self.wfile.write(body[start : start + 1000] if fault == "cut" else body[start:])

    def log_message(self, *_):
        pass


@contextmanager
def serving(files=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Publishers) as server:
        server.files, server.faults, server.requests = dict(files or published()), {}, []
        server.address = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # a client that wants only the size hangs up
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
