// What the reader has chosen, and the controls, list and keys that change it.

const PAGE_ROWS = 200;
const HELP = "Click to zoom. Keys: / searches, Up and Down move, Enter zooms in, Escape zooms out.";

const report = JSON.parse(byId("data").textContent);
const [map, list, search] = ["map", "list", "search"].map(byId);
const state = { artifact: null, view: report.view, mode: "size", trail: [] };

function chooseArtifact(index) {
  const artifact = (state.artifact = report.artifacts[index]);
  const views = Object.keys(artifact.views);
  const rows = Object.values(artifact.views);
  const has = (column) => rows.some((view) => view.some((row) => row[column]));
  const modes = ["size", has(2) && "memory", has(3) && "changes"].filter(Boolean);
  if (!views.includes(state.view)) state.view = views[0];
  state.mode = artifact.against && has(3) ? "changes" : "size";
  offer("views", "view", views);
  offer("modes", "mode", modes);
  showFacts(artifact);
  regroup();
}

function offer(id, key, values) {
  const buttons = values.map((value) => {
    const button = element("button", "", value[0].toUpperCase() + value.slice(1));
    button.value = value;
    button.onclick = () => {
      state[key] = value;
      mark();
      regroup();
    };
    return button;
  });
  const mark = () => buttons.forEach((b) => b.setAttribute("aria-pressed", b.value === state[key]));
  mark();
  byId(id).replaceChildren(...buttons);
  byId(id).hidden = values.length < 2;
}

function regroup() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (row) => words.every((word) => (row.lower ??= row[0].toLowerCase()).includes(word));
  const leaves = leavesOf(state.artifact.views[state.view].filter(matches), state.view, state.mode);
  const label = words.length ? "Matches" : `All ${state.view}`;
  state.trail = [groupOf(label, leaves, { leaves, level: 0 })];
  show();
}

function show() {
  const group = state.trail.at(-1);
  byId("trail").replaceChildren(...state.trail.map((node, index) => {
    const button = element("button", "", node.label);
    button.onclick = () => zoomOut(index + 1);
    return button;
  }));
  const rows = `${counted(group.count)} ${group.count === 1 ? "row" : "rows"}`;
  byId("count").textContent = `${rows}, ${amount(group, state.mode)}`;
  byId("detail").textContent = HELP;
  drawMap();
  list.replaceChildren();
  list.scrollTop = 0;
  listMore();
}

function drawMap() {
  const group = state.trail.at(-1);
  const box = { x: 0, y: 0, width: map.clientWidth + 1, height: map.clientHeight + 1 };
  map.replaceChildren();
  if (group.count) drawTiles(map, group, box, state.mode);
  else map.append(element("p", "faint", search.value ? "No name matches." : "Nothing to show."));
}

// A search or a difference lists whole names, since the question is then which ones.
function listMore() {
  const group = state.trail.at(-1), start = list.children.length;
  const isFlat = Boolean(group.leaves) && (search.value.trim() !== "" || state.mode === "changes");
  const nodes = isFlat ? group.leaves : childrenOf(group);
  for (const node of nodes.slice(start, start + PAGE_ROWS)) {
    const sign = state.mode === "changes" ? signOf(node.delta) : "";
    const share = `${((100 * node.weight) / state.trail[0].weight).toFixed(1)}%`;
    const row = element(
      "button", isGroup(node) ? "row group" : "row",
      element("span", "", isFlat ? node.name : node.label),
      element("span", sign, amount(node, state.mode)),
      sign ? "" : element("span", "faint", share),
    );
    row.node = node;
    row.tabIndex = list.children.length ? -1 : 0; // the list is one stop for the Tab key
    row.style.setProperty("--share", node.weight / nodes[0].weight);
    if (sign) row.style.setProperty("--bar", `var(--${sign})`);
    list.append(row);
  }
}

function describe(node) {
  const facts = [
    isGroup(node) && `${counted(node.count)} rows`,
    `${counted(node.size)} bytes in the file`,
    node.memory && `${counted(node.memory)} in memory`,
    node.delta && `changed by ${formatChange(node.delta)}`,
  ];
  byId("detail").replaceChildren(element("b", "", node.name), facts.filter(Boolean).join(", "));
}

function point(node) {
  describe(node);
  for (const tile of map.querySelectorAll(".tile")) {
    const drawn = tile.route.at(-1);
    tile.classList.toggle("marked", drawn === node || (!isGroup(node) && drawn.name === node.name));
  }
}

function focusRow(row) {
  if (!row) return;
  for (const other of list.querySelectorAll("[tabindex='0']")) other.tabIndex = -1;
  row.tabIndex = 0;
  row.focus();
}

function zoomIn(node) {
  if (!isGroup(node)) return point(node);
  state.trail.push(node);
  show();
  focusRow(list.firstChild);
}

function zoomOut(length) {
  const [left] = state.trail.splice(length);
  show();
  focusRow([...list.children].find((row) => row.node === left) ?? list.firstChild);
}

function onListKey(event) {
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 15, PageUp: -15, Home: -1e9, End: 1e9 };
  const { node } = event.target;
  if (event.altKey || event.ctrlKey || event.metaKey || !node) return;
  if (event.key in steps) {
    const wanted = [...list.children].indexOf(event.target) + steps[event.key];
    if (wanted >= list.children.length) listMore();
    focusRow(list.children[Math.max(0, Math.min(wanted, list.children.length - 1))]);
  } else if (event.key === "ArrowRight") zoomIn(node);
  else if (event.key !== "ArrowLeft") return;
  else if (state.trail.length > 1) zoomOut(state.trail.length - 1);
  event.preventDefault();
}

function onKey(event) {
  const isTyping = event.target === search;
  if (event.key === "/" && !isTyping) search.focus();
  else if (isTyping && (event.key === "ArrowDown" || event.key === "Enter")) {
    focusRow(list.firstChild);
  } else if (event.key !== "Escape") return;
  else if (state.trail.length > 1) zoomOut(state.trail.length - 1);
  else if (search.value) {
    search.value = "";
    regroup();
    search.focus();
  }
  event.preventDefault();
}

function start() {
  const picker = byId("artifact");
  report.artifacts.forEach(({ path, size, delta }) => {
    const change = delta ? `, ${formatChange(delta)}` : "";
    picker.append(element("option", "", `${path} (${formatSize(size)}${change})`));
  });
  picker.hidden = report.artifacts.length < 2;
  picker.onchange = () => chooseArtifact(picker.selectedIndex);
  offerDark(byId("theme"));
  search.oninput = regroup;
  map.onclick = ({ target }) => target.route && zoomIn(target.route[0]);
  map.onmouseover = ({ target }) => target.route && describe(target.route.at(-1));
  const withRow = (act) => ({ target }) => target.closest(".row") && act(target.closest(".row").node);
  list.onclick = withRow(zoomIn);
  list.onmouseover = withRow(point);
  list.addEventListener("focusin", withRow(point));
  list.onscroll = () => list.scrollTop + 2 * list.clientHeight > list.scrollHeight && listMore();
  list.onkeydown = onListKey;
  document.onkeydown = onKey;
  window.onresize = drawMap;
  byId("main").hidden = false;
  chooseArtifact(0);
}

if (report.artifacts.length) start();
else byId("kind").textContent = "The build has no artifacts.";
