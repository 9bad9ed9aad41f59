"""Gives each picture of a visit to its reader, and joins the readers' scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from appliance.commissioning.record import Commissioning
from appliance.config.tasks import DERMATOSCOPE, has_lesion, picture_readers, shows_skin
from appliance.decision.calibration import ReaderSet
from appliance.decision.decide import UNFAMILIAR_IMAGE
from appliance.decision.details import has_details, shared_context
from appliance.decision.join import Join, averaged
from appliance.decision.screening import Screen
from appliance.domain import DETAILS, Appearance, Case, Context, Doubt, Reason, Task, ranked
from appliance.runtime.services import Services
from appliance.tools.look import Look, ReaderOpinion
from appliance.vision.classifier.classify import classify_features
from appliance.vision.classifier.familiarity import familiarity, is_more_like
from appliance.vision.classifier.head import FLOOR
from appliance.vision.classifier.image_type import stated_type
from appliance.vision.classifier.model import Classifier
from appliance.vision.classifier.novelty import UNFAMILIAR
from appliance.vision.exhibits.build import find_exhibits
from appliance.vision.features import extract
from appliance.vision.measurements import lab_colours, measure_lesion
from appliance.vision.outline import find_lesion
from appliance.vision.quality import measure_quality
from appliance.vision.zero_shot import apparent_modality, caption_fits, caption_of

ABOUT_THE_OUTLINE = (Reason.NO_LESION, Reason.SEVERAL_LESIONS)
UNKNOWN_CAMERA = Doubt(
    code=Reason.NOT_COMMISSIONED,
    text="The hospital has too few confirmed images from this camera to check it.",
)


@dataclass(frozen=True)
class Readers:
    """A task's readers: those of its commissioning, or else the zero-shot one."""

    services: Services
    task: Task
    made: Commissioning | None
    names: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # of patterns, by reader
    dermoscopy: Classifier | None = None  # another task's, by which a photograph task knows those

    def look_at(self, cases: Sequence[Case]) -> tuple[Look, list[Look]]:
        """Read a visit. Returns its joined look, and each picture's own in the order of the cases."""
        order = picture_readers(self.task)
        looks = [self._look_at_picture(case) for case in cases]
        doubts = [self._doubts(look) for look in looks]
        places = sorted(
            range(len(looks)),
            key=lambda n: (
                order.index(looks[n].reader),
                any(doubt.code == Reason.WRONG_MODALITY for doubt in doubts[n]),
                any(doubt.code not in ABOUT_THE_OUTLINE for doubt in doubts[n]),
                bool(doubts[n]),
                cases[n].picture.digest,
            ),
        )
        # The leading picture always counts, so that a doubtful dermoscopy image defers the visit
        # and no photograph clears it instead. Another reader's picture need not have an outline.
        leading = looks[places[0]]
        for n in places[1:]:
            spared = ABOUT_THE_OUTLINE if looks[n].reader != leading.reader else ()
            if why := tuple(doubt for doubt in doubts[n] if doubt.code not in spared):
                looks[n] = replace(looks[n], set_aside=why)
        counted = [n for n in places if not looks[n].set_aside]
        context = shared_context([cases[n].context for n in places])
        visit = self._join([looks[n] for n in counted], context)
        for n, look in zip(counted, visit.pictures, strict=True):
            looks[n] = look
        return visit, looks

    def disagreement(self, visit: Look) -> tuple[Doubt, ...]:
        """The doubt that one of several pictures raises against a routine result."""
        if not (serious := sorted({self.task.label(x).title for x in visit.dissents.values()})):
            return ()
        text = (
            f"One of the visit's images alone favours {' or '.join(serious)}. "
            "Check that they all show the same lesion."
        )
        return (Doubt(code=Reason.VIEWS_DISAGREE, text=text),)

    def _look_at_picture(self, case: Case) -> Look:
        """Outline and measure the lesion, recognise the picture's type, and score it."""
        services = self.services
        task = self.task
        picture = case.picture
        image = picture.preview
        lesion = find_lesion(image) if has_lesion(task) else None
        measured = measure_lesion(lesion, lab_colours(image), image.size) if lesion else ()
        readers = list(self.made.classifiers) if self.made else picture_readers(task)
        kind = stated_type(case) if shows_skin(task) else None
        certain = True
        if self.made:
            recipe = self.made.calibration.recipe
            features = extract(services, recipe, image, lesion.mask if lesion else None)
            if self.made.image_types:
                kind, certain = self.made.image_types.recognise(features.vector, kind)
        reader: str = kind if kind and kind in readers else readers[0]
        caption = features.caption if self.made else caption_of(services, image)
        appearance = Appearance(
            quality=measure_quality(image),
            looks_like=apparent_modality(services, task, image, caption),
            lesions=lesion.count if lesion and (not self.made or recipe.on_lesion) else None,
            modality=picture.modality,
            body_part=picture.body_part,
            side_view=picture.side_view,
            unread_type=None if kind in readers else kind,
        )
        look = Look(case, task, lesion, measured, caption, {}, reader=reader, appearance=appearance)
        if not self.made:
            assert caption is not None
            fits = caption_fits(services, task, [label.title for label in task.labels], caption)
            scores = dict(zip(task.names, softmax(fits.astype(np.float64)).tolist(), strict=True))
            return replace(look, class_scores=scores)
        classifier = self.made.classifiers[reader]
        found = classify_features(classifier, task.names, features)
        vector = features.vector
        usual = familiarity(classifier, vector, ranked(found.scores)[0], case.context.source)
        seen = appearance.looks_like or usual.looks_like
        if not seen and (other := self.dermoscopy):
            seen = DERMATOSCOPE if is_more_like(other, classifier, vector) else None
        # A commissioning of an earlier release, which has no `fit_id`, never asked.
        doubtful = usual.may_be_photograph and not kind and bool(self.made.calibration.fit_id)
        return replace(
            look,
            class_scores=found.scores,
            classified=found,
            calibration=self.made.calibration.for_readers([reader]),
            related=classifier.library.related(case),
            appearance=appearance.replace(looks_like=seen, type_unclear=doubtful or not certain),
            familiarity=usual,
        )

    def _doubts(self, look: Look) -> list[Doubt]:
        """What is wrong with one picture, whatever its scores."""
        assert look.appearance
        screen = look.calibration.screen if look.calibration else Screen()
        doubts = screen.doubts(self.task, look.appearance)
        if not (self.made and self.made.calibration.rules):  # no picture can be checked yet
            return doubts
        if (rank := look.familiarity.rank) is None:
            return [*doubts, UNKNOWN_CAMERA]
        return [*doubts, UNFAMILIAR_IMAGE] if rank <= UNFAMILIAR else doubts

    def _join(self, pictures: list[Look], context: Context) -> Look:
        """Join the pictures that count, the leading one first, with the patient's details."""
        leading = pictures[0]
        calibration = self.made.calibration if self.made else None
        opinions = {
            reader: averaged([look.class_scores for look in pictures if look.reader == reader])
            for reader in dict.fromkeys(look.reader for look in pictures)
        }
        if calibration and calibration.details and has_details(context):
            floors = dict.fromkeys(self.task.names, FLOOR)
            opinions[DETAILS] = floors | calibration.details.scores(context)

        def choose(present: set[str]) -> tuple[ReaderSet, Join]:
            chosen = ReaderSet(readers=(leading.reader,))
            if calibration:
                sources = leading.familiarity.sources
                chosen = calibration.choose_readers(leading.reader, present, sources)
            return chosen, chosen.join or Join.alone(leading.reader, leading.class_scores)

        chosen, join = choose(set(opinions))
        scores = join.scores(opinions)
        without_details = choose(set(chosen.readers) - {DETAILS})[1]
        pair = ranked(self.task.within(scores))[:2]
        pictures = self._with_exhibits(pictures, join, pair)
        # A lesion too faint to outline in one picture is there if another picture shows it.
        appearance = leading.appearance
        if appearance and any(look.lesion and look.lesion.count == 1 for look in pictures[1:]):
            appearance = appearance.replace(lesions=1)
        return replace(
            pictures[0],
            case=replace(leading.case, context=context),
            appearance=appearance,
            class_scores=scores,
            calibration=calibration and calibration.for_readers(chosen.readers),
            readers=tuple(
                ReaderOpinion(name, own, join.weight(name, pair)) for name, own in opinions.items()
            ),
            pictures=tuple(pictures),
            joined=chosen.readers,
            image_scores=without_details.scores(opinions) if DETAILS in chosen.readers else {},
            image_rules=(*calibration.image_rules(chosen.readers).values(),) if calibration else (),
        )

    def _with_exhibits(self, pictures: list[Look], join: Join, pair: list[str]) -> list[Look]:
        """Weigh each picture's regions between the visit's two likeliest diagnoses."""
        readers = [look.reader for look in pictures]
        done = list[Look]()
        first = 1
        for look in pictures:
            if look.classified and look.related is not None and look.reader in join.weights:
                exhibits, argued, weak = find_exhibits(
                    self.task,
                    look.classified,
                    lab_colours(look.case.picture.preview),
                    look.related,
                    self.names.get(look.reader, {}),
                    pair=pair,
                    picture=look.reader if len(pictures) > 1 else None,
                    first=first,
                    scale=join.weight(look.reader, pair) / readers.count(look.reader),
                )
                first += max(len(exhibits), len(weak))
                done.append(replace(look, exhibits=exhibits, argument_scores=argued, weak=weak))
            else:
                done.append(look)
        return done
