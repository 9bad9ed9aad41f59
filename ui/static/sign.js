// The button that signs says what it will sign. It is worded here, from the fields as they are
// shown, because an answer from the server could come after the click.
setInterval(() => {
  const button = document.getElementById("sign"), form = button?.closest(".sign, .folded");
  if (!form) return;
  const value = (selector) => form.querySelector(selector)?.value.trim() ?? "";
  const chosen = value("[role=combobox]").replace(" (reject)", "");
  const diagnosis = chosen === "another diagnosis" ? value(".other-name :is(input, textarea)") : chosen;
  const plan = value(".plan input[type=radio]:checked"), due = value("#due :is(input, textarea)");
  const signed = [diagnosis, plan === "review" && due ? `review (${due})` : plan].filter(Boolean).join(", ");
  const act = form.matches(".folded") ? "Replace the signature with" : "Sign";
  // While the list is open, the box may hold half a name and the form another diagnosis.
  button.inert = Boolean(form.querySelector("[role=combobox][aria-expanded=true]:focus"));
  const text = diagnosis && !button.inert ? `${act}: ${signed}` : chosen && !button.inert ? "Type its name to sign" : "Choose a diagnosis to sign";
  if (button.textContent !== text) button.textContent = text;
}, 30);
