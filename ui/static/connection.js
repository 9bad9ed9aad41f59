// Carries a page across a network cut or a restart. Gradio would stop, and then reload without
// what was typed, so it is never told: a call that got no answer looks to it like one that changed nothing.
(() => {
  const send = window.fetch.bind(window), unchanged = () => Response.json({ data: [] });
  let lost = false, acted = false, drawn = false, clicked = 0;
  addEventListener("click", ({ target }) => { if (target.closest?.("button")) clicked = Date.now(); }, true);

  function say(text) {
    const bar = document.getElementById("connection") ?? Object.assign(document.createElement("div"), { id: "connection", role: "alert", onclick: () => lost || say("") });
    if (text) document.body.append(Object.assign(bar, { textContent: text }));
    else bar.remove();
  }

  async function recover() {
    lost = true;
    say("No connection to the server. Nothing can be saved until it is back; what you have typed stays.");
    let answer;
    while (!answer || answer.status >= 500) {
      await new Promise((done) => setTimeout(done, 1000));
      answer = await send(`${ROOT}/own/build`).catch(() => undefined);
    }
    // A session that has ended, another release's pages, or a page that never got its content.
    if (!answer.ok || await answer.json() !== window.gradio_config.app_id || !drawn) return location.reload();
    say(acted ? "The connection is back. What you clicked meanwhile may not have been done: check, and click it again." : "");
    lost = acted = false;
  }

  // Any call that is slow shows a sign of work, so no page has to.
  const slow = new Set();
  function showWork() {
    const sign = document.getElementById("working") ?? Object.assign(document.createElement("div"), { id: "working", role: "status", textContent: "Working…" });
    if (!slow.size) sign.remove();
    else if (!sign.isConnected) document.body.append(sign);
  }

  // Gradio asks for a page's content only once it has drawn the controls. Asking now overlaps the two.
  const { dependencies, components } = window.gradio_config, early = new Map();
  for (const { id, targets, inputs, js } of dependencies) {
    if (js || !targets.some(([, event]) => event === "load")) continue;
    const data = inputs.map((input) => components.find((each) => each.id === input).props.value ?? null);
    const body = JSON.stringify({ data, fn_index: id, session_hash: String(Math.random()) });
    early.set(id, send(`${ROOT}/gradio_api/run/predict${location.search}`, { method: "POST", body, headers: { "Content-Type": "application/json" } }));
  }
  function call(address, options) {
    const id = JSON.parse(options.body).fn_index, asked = early.get(id);
    early.delete(id);
    return asked ?? send(address, options);
  }

  window.fetch = async (address, options) => {
    if (!String(address).includes("/gradio_api/run/predict")) return send(address, options);
    const byClick = Date.now() - clicked < 500;
    const timer = setTimeout(() => { slow.add(timer); showWork(); }, 700);
    try {
      const answer = await call(address, { ...options, signal: byClick ? undefined : AbortSignal.timeout(60000) });
      if (answer.status === 401) {
        sessionEnded();
        return unchanged();
      }
      if (![502, 503, 504].includes(answer.status)) {
        const whole = new Response(await answer.arrayBuffer(), answer);
        drawn = true;
        if (byClick && !lost) say("");
        return whole;
      }
    } catch { /* no answer */ } finally {
      clearTimeout(timer);
      slow.delete(timer);
      showWork();
    }
    acted ||= byClick;
    if (!lost) recover();
    return unchanged();
  };
})();
