"""Checks of the image itself: its quality, and whether it is the task's kind of image."""

from collections.abc import Sequence

import numpy as np

from appliance.config.tasks import DERMATOSCOPE, GREY, PHOTOGRAPH, UNLIKE, modalities
from appliance.domain import Appearance, Doubt, Frozen, Reason, Task, plain
from appliance.vision.classifier.library import LibraryCase

# Measure -> its floor before commissioning, and the word for an image below it.
FLOORS = {
    "side": (64.0, "too small"),
    "contrast": (1.5, "blank"),
    "brightness": (55.0, "too dark"),
    "unclipped": (0.5, "overexposed"),
    "smoothness": (0.3, "mostly noise"),
    "sharpness": (0.27, "blurred"),
}
MARGIN = 0.7  # of the value that 99% of the hospital's own images reach


class Screen(Frozen):
    """The least quality that an image needs, and the kinds of image that are accepted."""

    floors: dict[str, float] = {name: floor for name, (floor, _) in FLOORS.items()}
    also_accepts: tuple[str, ...] = ()  # what the encoder often takes the hospital's own images for

    def doubts(self, task: Task, image: Appearance) -> list[Doubt]:
        """List what is wrong with an image: its quality, its kind, or the number of lesions."""
        found = []
        quality = image.quality
        seen = image.looks_like
        if faults := [
            word for name, (_, word) in FLOORS.items() if quality[name] < self.floors[name]
        ]:
            found.append(
                Doubt(code=Reason.POOR_IMAGE, text=f"The image is {faults[0]}. Retake it.")
            )
        # What a blank or black frame "looks like" is not worth saying.
        wrong = _by_record(task, image) or (None if faults else self._by_look(task, seen))
        if wrong:
            text = f"{wrong} This task needs a {task.image}."
            found.append(Doubt(code=Reason.WRONG_MODALITY, text=text))
        if not found and image.type_unclear:
            text = "It is not clear whether this is dermoscopy or a clinical photograph. Say which."
            found.append(Doubt(code=Reason.IMAGE_TYPE_UNCLEAR, text=text))
        if not found and image.lesions == 0:
            text = "No lesion was found in the image. Retake it with the lesion in the middle."
            found.append(Doubt(code=Reason.NO_LESION, text=text))
        if not found and (image.lesions or 0) > 1:
            text = f"The image shows {image.lesions} lesions. Take one image of each."
            found.append(Doubt(code=Reason.SEVERAL_LESIONS, text=text))
        return found

    def _by_look(self, task: Task, seen: str | None) -> str | None:
        if seen == PHOTOGRAPH:
            return "It looks like a clinical photograph, or is not sharp."
        if seen == DERMATOSCOPE:
            return "It looks more like the hospital's dermoscopy images."
        if task.modality and seen == UNLIKE:
            return "It is nothing like the images that the task was commissioned on."
        if not task.modality or not seen:
            return None
        if seen in (task.modality, *modalities()[task.modality].accepts, *self.also_accepts):
            return None
        return (
            "The image has no colour."
            if seen == GREY
            else f"It looks like {modalities()[seen].title}."
        )


def _by_record(task: Task, image: Appearance) -> str | None:
    """What the header, the table or a person says against the image."""
    if not task.modality:
        return None
    kind = modalities()[task.modality]
    if image.modality and kind.dicom_modalities and image.modality not in kind.dicom_modalities:
        return "Its DICOM header gives another modality."
    part = image.body_part
    if part and kind.dicom_body_parts and not any(name in part for name in kind.dicom_body_parts):
        return "Its DICOM header gives another body part."
    if image.side_view and is_frontal(task):
        return "Its DICOM header gives a lateral, oblique or decubitus view."
    if image.unread_type:
        title = "a clinical photograph" if image.unread_type == PHOTOGRAPH else "dermoscopy"
        return f"It is recorded as {title}, which the task was not commissioned on."
    return None


def is_frontal(task: Task) -> bool:
    """Whether the task is for frontal chest films. It is, unless its file asks for lateral ones."""
    return task.modality == "chest-radiograph" and "lateral" not in plain(task.image).split()


def fit_screen(entries: Sequence[LibraryCase]) -> Screen:
    """Adapt the quality floors to the hospital's own images. A blank frame never passes."""
    if not entries:
        return Screen()
    floors = dict(Screen().floors)
    for name in floors:
        usual = MARGIN * float(np.quantile([entry.quality[name] for entry in entries], 0.01))
        if name == "sharpness":
            floors[name] = usual  # the only one that rises: a darker skin is not a fault
        elif name != "contrast":
            floors[name] = min(floors[name], usual)
    seen = [entry.modality for entry in entries]
    common = sorted(name for name in set(seen) if name and seen.count(name) > 0.05 * len(seen))
    return Screen(floors=floors, also_accepts=tuple(common))
