// Keyboard shortcuts. None signs on a single key.
addEventListener("keydown", (event) => {
  const { key, target } = event, find = (selector) => document.querySelector(selector);
  if (key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat && find(".sign #sign:not([inert])")?.offsetParent) {
    event.preventDefault();
    return find("#next").click();
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Escape" || (key === "Enter" && target.closest("#search"))) return target.blur();
  if (target.matches("textarea, input:not([type=radio], [type=checkbox])")) return;

  function step(selector, current, by) {
    const all = [...document.querySelectorAll(selector)], at = all.findIndex(current);
    return all[Math.min(Math.max(at < 0 ? 0 : at + by, 0), all.length - 1)];
  }
  const row = (by) => step("tr[data-open]", (each) => each.contains(target) || (!target.closest("tr") && each.matches(".last")), by)?.querySelector("a").focus();
  const view = (by) => target.matches("input") || step(".views button", (each) => each.ariaPressed === "true", by)?.click();
  const plan = (name) => find(`.plan input[value=${name}]`)?.click();
  const actions = {
    j: () => row(1),
    k: () => row(-1),
    "/": () => find("#search input")?.focus(),
    arrowright: () => view(1),
    arrowleft: () => view(-1),
    d: () => plan("discharge"),
    e: () => plan("excise"),
    r: () => { plan("review"); find("#due input, #due textarea")?.focus(); },
    w: () => find(".heading") && location.assign(`${ROOT}/worklist`),
  };
  const action = actions[key.toLowerCase()];
  if (action && key.length === 1) event.preventDefault();
  action?.();
});

// In a list, typing replaces the name that is there.
(() => {
  let typedIn;
  addEventListener("focusout", () => { typedIn = undefined; });
  addEventListener("input", ({ target }) => { typedIn = target; }, true);
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (target.role !== "combobox") return;
    if (key.length === 1 && target !== typedIn) target.select();
    if (key === "Tab") event.stopPropagation(); // Gradio would open the list again after the focus has left
  }, true);
})();
