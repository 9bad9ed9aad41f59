// What Gradio's components cannot do safely or at all: uploads, the viewer and the session.
(() => {
  const versions = {}, page = location.pathname.slice(ROOT.length) || "/";
  window.trayVersion = (name) => versions[name] ?? "";

  // A logout ends the session too. Leaving then would cut it short, and lead the next person to this page.
  let loggedOut = 0;
  addEventListener("submit", ({ target }) => { if (target.id === "account") loggedOut = Date.now(); });
  window.sessionEnded = () => {
    if (Date.now() - loggedOut > 10000) location.replace(`${ROOT}/login?next=${encodeURIComponent(page + location.search)}`);
  };

  async function ask(path, options) {
    const response = await fetch(ROOT + path, options);
    if (response.status === 401) sessionEnded();
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  // Session. Only a person's own activity keeps it alive; when it ends, the case leaves the screen.
  let reported = Date.now();
  for (const name of ["pointerdown", "keydown", "wheel"]) {
    addEventListener(name, () => {
      if (Date.now() - reported < 10000) return;
      reported = Date.now();
      ask("/own/me", { method: "POST" }).catch(() => {});
    }, { capture: true, passive: true });
  }
  setInterval(() => ask("/own/me").then(showAlarms).catch(() => {}), 10000);
  addEventListener("pageshow", (event) => event.persisted && location.reload());
  ask("/own/me", { method: "POST" }).then(({ name, role, alarms, local }) => {
    showAlarms({ alarms });
    const bar = Object.assign(document.createElement("form"), { id: "account", method: "post", action: `${ROOT}/logout` });
    bar.innerHTML = `<bdi></bdi><a href="${ROOT}/password">Password</a><a id="help" target="manual">Help</a><button>Log out</button>`;
    bar.querySelector("#help").href = `${ROOT}/manual?about=${encodeURIComponent(page.replace(/(.)\/$/, "$1"))}`;
    document.body.dataset.role = role;
    bar.firstChild.textContent = name;
    if (local === false) bar.querySelector("a").remove();
    document.body.append(bar);
  });

  function showAlarms({ alarms }) {
    const bar = document.getElementById("alarms") ?? Object.assign(document.createElement("div"), { id: "alarms", role: "alert" });
    const text = alarms.join("\n").replace(/`([^`]+)`/g, "“$1”");
    if (!text) bar.remove();
    else if (bar.textContent !== text) document.body.prepend(Object.assign(bar, { textContent: text }));
    document.body.style.setProperty("--alarms", `${bar.offsetHeight}px`);
  }

  // Uploads
  async function showTray(tray, problem = "") {
    const { count, names, tables, previews, version } = await ask(`/own/tray/${tray.dataset.tray}`);
    versions[tray.dataset.tray] = version;
    const more = count > names.length ? ` and ${count - names.length} more` : "";
    const table = more && tables.length ? `Table: ${tables.join(", ")}. ` : "";
    tray.querySelector("span").textContent = (count ? `Ready: ${names.join(", ")}${more}. ${table}` : "") + problem;
    tray.querySelector(".previews").replaceChildren(...previews.map(([key, name]) => Object.assign(new Image(), {
      src: `${ROOT}/own/tray/${tray.dataset.tray}/${key}.jpg`, alt: `Preview of ${name}`,
      onerror() { this.replaceWith(Object.assign(document.createElement("small"), { className: "alert", textContent: `${name} cannot be read as an image.` })); },
    })));
    tray.querySelector("[data-clear]").hidden = !count;
  }

  // A file keeps its folder, because each folder is checked on its own for a shifted source.
  async function filesIn(entry) {
    if (entry.isFile) return [{ file: await new Promise((done, fail) => entry.file(done, fail)), name: entry.fullPath.slice(1) }];
    const reader = entry.createReader(), found = [];
    for (let part; (part = await new Promise((done, fail) => reader.readEntries(done, fail))).length;) {
      for (const child of part) found.push(...await filesIn(child));
    }
    return found;
  }

  addEventListener("drop", async (event) => {
    const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry());
    if (!event.target.matches?.(".tray input[multiple]") || !entries.some((entry) => entry?.isDirectory)) return;
    event.preventDefault();
    upload(event.target, (await Promise.all(entries.map(filesIn))).flat());
  });

  addEventListener("change", ({ target }) => {
    if (target.matches?.(".tray input")) upload(target, [...target.files].map((file) => ({ file, name: file.webkitRelativePath || file.name })));
  });
  addEventListener("cancel", ({ target }) => { target.webkitdirectory = false; }, true);

  async function upload(target, files) {
    const tray = target.closest(".tray"), path = `/own/tray/${tray.dataset.tray}`, problems = [];
    target.webkitdirectory = false;
    document.body.classList.add("uploading");
    // New visit begins by emptying its tray, which must not take these files with it.
    while (tray.dataset.tray === "case" && !document.querySelector("[data-took], .refusal")) await new Promise((done) => setTimeout(done, 50));
    // If this upload fails, an earlier patient's image must not be left in its place.
    if (!target.multiple) await ask(path, { method: "DELETE" }).catch(() => {});
    for (const [index, { file, name }] of files.entries()) {
      tray.querySelector("span").textContent = `Uploading ${index + 1} of ${files.length}…`;
      const headers = { "X-File-Name": encodeURIComponent(name) };
      await ask(path, { method: "POST", body: file, headers }).catch((error) => problems.push(`${name}: ${error.message}`));
      if (index % 50 === 49) ask("/own/me", { method: "POST" }).catch(() => {});
    }
    target.value = "";
    await showTray(tray, problems.length ? `${problems.length} not uploaded. ${problems[0]}` : "").catch(() => {});
    document.body.classList.remove("uploading");
  }

  // Viewer
  let dragged = 0; // pixels since the button went down
  function move(stage, factor, dx = 0, dy = 0) {
    for (const each of stage.closest(".viewer").querySelectorAll(".stage")) moveOne(each, factor, dx, dy);
  }
  function moveOne(stage, factor, dx, dy) {
    const view = (stage.view ??= { zoom: 1, x: 0, y: 0 });
    const zoom = Math.min(Math.max(view.zoom * factor, 1), 16), grown = zoom / view.zoom;
    const within = (value, side) => Math.min(Math.max(value, (1 - zoom) * side / 2), (zoom - 1) * side / 2);
    Object.assign(view, { zoom, x: within(view.x * grown + dx, stage.offsetWidth), y: within(view.y * grown + dy, stage.offsetHeight) });
    stage.style.transform = `translate(${view.x}px, ${view.y}px) scale(${zoom})`;
    stage.style.setProperty("--zoom", zoom);
  }
  addEventListener("wheel", (event) => {
    const stage = event.target.closest?.(".stage");
    if (!stage) return;
    event.preventDefault();
    move(stage, event.deltaY < 0 ? 1.2 : 1 / 1.2);
  }, { passive: false });
  addEventListener("pointermove", (event) => {
    const stage = event.buttons && event.target.closest?.(".stage");
    if (stage) move(stage, 1, event.movementX, event.movementY);
    dragged += stage ? Math.hypot(event.movementX, event.movementY) : 0;
  });
  addEventListener("pointerdown", () => { dragged = 0; });
  function fit(image) {
    image.parentNode.style.setProperty("--ratio", image.naturalWidth / image.naturalHeight);
    // Two images keep one scale only if both are fitted for the taller.
    const pair = image.closest(".pair"), ratios = [...pair?.querySelectorAll("img") ?? []].map((each) => each.naturalWidth / each.naturalHeight);
    pair?.style.setProperty("--tallest", Math.min(...ratios.filter(Boolean)));
    if (image.matches(".stage img")) moveOne(image.parentNode, 0, 0, 0);
  }
  document.addEventListener("load", ({ target }) => target.matches?.(".stage img, .crop img") && fit(target), true);
  document.addEventListener("error", ({ target }) => {
    const crop = target.matches?.(".crop img") && target.closest(".crop");
    if (crop) Object.assign(crop, { className: "crop gone", textContent: target.src.includes("/similar/") ? "No longer in the library" : "No picture" });
    if (target.matches?.(".stage img")) target.closest(".frame").textContent = "This image cannot be loaded. If a reload does not bring it, tell IT: its file may be missing.";
  }, true);

  // A "once" button brings up the next question, which the second of two quick clicks would answer unread.
  let pressed;
  addEventListener("input", () => { pressed = undefined; }, true);
  addEventListener("click", (event) => {
    const button = event.target.closest?.("button.once");
    if (button && button === pressed?.button && event.timeStamp - pressed.at < 1000) return event.stopPropagation();
    pressed = { button, at: event.timeStamp };
  }, true);

  // Exhibits. A region, its card and its mentions light up together; a click keeps them lit.
  let pointed, chosen;
  const exhibitOf = (element) => element?.closest?.("[data-exhibit]")?.dataset.exhibit;
  function light() {
    for (const element of document.querySelectorAll("[data-exhibit]")) {
      element.classList.toggle("lit", element.dataset.exhibit === (pointed ?? chosen));
    }
    const picked = document.querySelector("#picked :is(input, textarea)")?.value.trim().toUpperCase();
    for (const row of document.querySelectorAll("[data-pattern]")) row.ariaCurrent = row.dataset.pattern === picked;
  }
  for (const name of ["pointerover", "focusin"]) addEventListener(name, ({ target }) => { pointed = exhibitOf(target); light(); });
  addEventListener("input", light);
  addEventListener("focusout", () => { pointed = undefined; light(); });
  addEventListener("click", ({ target, detail }) => {
    if (detail && dragged > 4) return;
    const id = exhibitOf(target);
    if (!id && !target.closest(".stage")) return;
    chosen = id === chosen && !target.closest("details") ? undefined : id;
    light();
    if (id && !target.closest(".exhibit")) [...document.querySelectorAll(".evidence, .exhibit")].find((card) => exhibitOf(card) === id)?.scrollIntoView({ block: "nearest" });
  });

  addEventListener("click", async ({ target }) => {
    if (target.matches("[data-folder]")) Object.assign(target.closest(".tray").querySelector("input"), { webkitdirectory: true }).click();
    const tray = target.matches("[data-clear]") && target.closest(".tray");
    if (tray) await ask(`/own/tray/${tray.dataset.tray}`, { method: "DELETE" }).then(() => showTray(tray));
    if (target.dataset.zoom) move(target.closest(".viewer").querySelector(".stage"), Number(target.dataset.zoom));
    const pattern = target.closest("[data-pattern]"), picked = document.querySelector("#picked :is(input, textarea)");
    if (pattern && picked) Object.assign(picked, { value: pattern.dataset.pattern }).dispatchEvent(new Event("input", { bubbles: true }));
    const [name, value] = target.closest("[data-choose]")?.dataset.choose.split(" ") ?? [];
    const chooser = name && document.querySelector(`#choose-${name} :is(input, textarea)`);
    if (chooser) Object.assign(chooser, { value: chooser.value === value ? `${value} ` : value }).dispatchEvent(new Event("input", { bubbles: true }));
    if (target.closest("#correct")) scrollTo(0, 0); // its form opens at the top
    const row = !target.closest("a") && target.closest("[data-open]");
    if (row) location.assign(row.dataset.open);
  });

  // In the reader's own time zone. Its text is in a shadow root, where Gradio's updates leave it alone.
  customElements.define("local-time", class extends HTMLElement {
    static observedAttributes = ["at"];
    attributeChangedCallback(_, __, at) {
      const moment = new Date(at), local = new Date(moment - moment.getTimezoneOffset() * 60000);
      (this.shadowRoot ?? this.attachShadow({ mode: "open" })).textContent = local.toISOString().slice(0, 16).replace("T", " ");
    }
  });

  // Gradio draws the page late, so trays, redirects and answers are picked up as they appear.
  let placed = false; // the worklist returns to its place once, and never under a person's hands
  for (const name of ["pointerdown", "keydown", "wheel"]) addEventListener(name, () => { placed = true; }, { passive: true });
  new MutationObserver(() => {
    for (const element of document.querySelectorAll(":is(.tray, [data-go], [data-took], [data-place], .answer .notice):not([data-seen])")) {
      element.dataset.seen = "";
      if (element.dataset.go) location.assign(element.dataset.go);
      else if (element.dataset.tray) showTray(element).catch(() => {});
      else if (element.dataset.took) showTray(document.querySelector(`[data-tray="${element.dataset.took}"]`)).catch(() => {});
      if (element.dataset.place === "" && !placed) {
        placed = true;
        element.scrollIntoView({ block: "nearest" });
      }
      if (element.closest(".answer") && element.matches(".notice")) {
        // Again a moment later, since the same answer may show controls that push it down.
        for (const wait of [0, 400]) setTimeout(() => element.scrollIntoView({ block: "nearest" }), wait);
      }
    }
    // Gradio keeps a picture that it draws again, but drops what was learnt when it loaded.
    for (const image of document.querySelectorAll(':is(.stage, .crop > span):not([style*="--ratio"]) > img')) if (image.naturalWidth) fit(image);
    light();
  }).observe(document.documentElement, { childList: true, characterData: true, subtree: true });
})();
