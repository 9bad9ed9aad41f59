"""On the System page: erasing a patient."""

from typing import Any

import gradio as gr

from appliance.clinic.privacy import owners, refits
from appliance.clinic.privacy.erasure import erase
from appliance.domain import Refused
from appliance.domain.base import counted
from appliance.ui.station import Session, Station, answer_block, block


def build(station: Station) -> None:
    store = station.store
    block(
        "<h2>Erase a patient <small>their visits, images and confirmed cases, for good</small></h2>"
    )
    with gr.Row():
        patient = gr.Textbox(label="Patient ID to erase")
        repeated = gr.Textbox(label="The same ID again")
    owner = gr.Radio([], label="Whose ID this is", visible=False)
    trouble = answer_block()
    erasing = gr.Button("Erase", variant="stop", size="md")
    erased = answer_block()
    progress = block()

    def look_up(session: Session, identifier: str) -> gr.Radio:
        choices = [(words, str(each.id)) for each, words in owners.of_id(store, identifier)]
        only = choices[0][1] if len(choices) == 1 else None
        return gr.Radio(choices, value=only, visible=bool(choices))

    def erase_patient(
        session: Session, identifier: str, again: str, shown: object
    ) -> dict[Any, Any]:
        if not (identifier and again):
            raise Refused("Type the patient's ID in both fields.")
        if identifier.strip() != again.strip():
            raise Refused("The two IDs differ. Check both.")
        issuers = {str(each.id): each.issuer or "" for each, _ in owners.of_id(store, identifier)}
        if issuers and str(shown) not in issuers:
            check = "Check whose ID this is, and choose the patient. Then press Erase again."
            return {
                owner: look_up(session, identifier),
                erased: station.render("refusal", text=check),
            }
        issuer = issuers.get(str(shown))
        said = erase(store, session.user.name, identifier, issuer=issuer, refit=False)
        return {
            erased: station.notice(said),
            patient: "",
            repeated: "",
            owner: look_up(session, ""),
        }

    def follow(session: Session) -> str:
        said = refits.removed_lately(store)
        if count := refits.remaining(store.home):
            said.append(
                f"An erased patient is still in {counted(count, 'version')} of a commissioning. "
                "The server is fitting them again, and this note goes when it has finished."
            )
        return station.notice(" ".join(said)) if said else ""

    station.on(
        [patient.change],
        look_up,
        [patient],
        [owner],
        answer=trouble,
        administrator=True,
        typing=True,
    )
    station.on(
        [erasing.click],
        erase_patient,
        [patient, repeated, owner],
        [erased, patient, repeated, owner],
        answer=erased,
        administrator=True,
    )
    station.on([gr.Timer(3).tick], follow, [], [progress], answer=progress, auditor=True)
