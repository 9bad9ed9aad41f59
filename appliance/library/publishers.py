"""Asks each publisher which files a data set has, in that publisher's own API."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from pydantic import AliasPath, BaseModel, Field

from appliance.commissioning.collect import Progress
from appliance.domain import SetupError
from appliance.library.catalogue import DataSet, PublishedFile, is_open
from appliance.library.download import Downloader
from appliance.tables.write import csv_line

LISTING = "Listing the images"


@dataclass(frozen=True)
class Listing:
    """What is to be downloaded."""

    tables: list[PublishedFile]
    images: list[PublishedFile]  # archives, or single pictures
    size: int  # of all of it, in bytes
    written: dict[str, str] = field(default_factory=dict)  # tables that the listing itself gave


def list_files(
    source: DataSet, web: Downloader, limit: int | None, only_open: bool, progress: Progress
) -> Listing:
    """List a data set's files. Only the ISIC Archive lists single images, which can be chosen."""
    if source.publisher == "isic":
        images = _isic_images(source, web, progress)
        wanted = (image for image in images if not only_open or is_open(image.copyright_license))
        chosen = list(islice(wanted, limit))
        progress(LISTING, len(chosen), len(chosen))
        return _isic_listing(source, chosen)
    files = LISTERS[source.publisher](source, web)
    tables = [file for file in files if file.name.endswith(".csv")]
    images_in = [file for file in files if file not in tables]
    if source.table not in {file.name for file in tables} or not images_in:
        raise SetupError(f"The publisher no longer lists the table and images of {source.title}.")
    size = sum(file.size or 0 for file in files)
    return Listing(tables, sorted(images_in, key=lambda file: file.name), size)


def _fixed(source: DataSet, web: Downloader) -> list[PublishedFile]:
    """A mirror may hold a part of the set in archives of its own, so their own checksums count."""
    return [
        file.replace(size=web.size_of(file), md5=None if web.mirror else file.md5)
        for file in source.files
    ]


class _DataverseFile(BaseModel):
    id: int
    filename: str
    filesize: int | None = None
    original_size: int | None = Field(None, alias="originalFileSize")
    md5: str | None = None


class _DataverseEntry(BaseModel):
    file: _DataverseFile = Field(alias="dataFile")


class _Dataverse(BaseModel):
    files: list[_DataverseEntry] = Field(
        validation_alias=AliasPath("data", "latestVersion", "files")
    )


def _dataverse(source: DataSet, web: Downloader) -> list[PublishedFile]:
    """Dataverse converts a table as it takes it in. The checksum is that of the original."""
    files = []
    for listed in (entry.file for entry in web.answer(source.address, _Dataverse).files):
        url = urljoin(source.address, f"/api/access/datafile/{listed.id}")
        file = PublishedFile(name=listed.filename, url=url, size=listed.filesize, md5=listed.md5)
        if Path(file.name).stem == Path(source.table).stem:
            url += "?format=original"
            files.append(file.replace(name=source.table, url=url, size=listed.original_size))
        elif fnmatch(file.name, source.archives):
            files.append(file)
    return files


class _MendeleyFile(BaseModel):
    name: str = Field(alias="filename")
    url: str = Field(validation_alias=AliasPath("content_details", "download_url"))
    size: int = Field(validation_alias=AliasPath("content_details", "size"))
    sha256: str = Field(validation_alias=AliasPath("content_details", "sha256_hash"))


class _Mendeley(BaseModel):
    files: list[_MendeleyFile]


def _mendeley(source: DataSet, web: Downloader) -> list[PublishedFile]:
    return [
        PublishedFile(**dict(file))
        for file in web.answer(source.address, _Mendeley).files
        if file.name == source.table or fnmatch(file.name, source.archives)
    ]


LISTERS: dict[str | None, Callable[[DataSet, Downloader], list[PublishedFile]]] = {
    None: _fixed,
    "dataverse": _dataverse,
    "mendeley": _mendeley,
}


class _IsicImage(BaseModel):
    isic_id: str = Field(pattern=r"^\w{1,64}$")
    attribution: str | None = None
    copyright_license: str
    url: str = Field(validation_alias=AliasPath("files", "full", "url"))
    size: int = Field(validation_alias=AliasPath("files", "full", "size"))
    clinical: dict[str, Any] = Field({}, validation_alias=AliasPath("metadata", "clinical"))
    acquisition: dict[str, Any] = Field({}, validation_alias=AliasPath("metadata", "acquisition"))

    def row(self) -> dict[str, Any]:
        """As a row of the archive's own metadata.csv."""
        named = self.model_dump(include={"isic_id", "attribution", "copyright_license"})
        return self.clinical | self.acquisition | named


class _IsicPage(BaseModel):
    count: int | None = None
    next: str | None = None
    results: list[_IsicImage]


def _isic_images(source: DataSet, web: Downloader, progress: Progress) -> Iterator[_IsicImage]:
    seen = set[str]()
    address: str | None = source.address
    while address:
        page = web.answer(address, _IsicPage)
        new = [image for image in page.results if image.isic_id not in seen]
        if page.results and not new:
            raise SetupError("The archive's list of images goes round in a circle.")
        seen.update(image.isic_id for image in new)
        progress(LISTING, len(seen), page.count or 0)
        yield from new
        address = page.next if new else None


def _isic_listing(source: DataSet, images: list[_IsicImage]) -> Listing:
    if not images:
        raise SetupError("The archive lists no such images.")
    rows = [image.row() for image in images]
    header = sorted({column for row in rows for column in row})
    lines = [header, *([row.get(column, "") for column in header] for row in rows)]
    # The archive writes the credit into a file after it has noted the size, so that checks nothing.
    files = [PublishedFile(name=f"{image.isic_id}.jpg", url=image.url) for image in images]
    size = sum(image.size for image in images)
    return Listing([], files, size, {source.table: "".join(map(csv_line, lines))})
