// What the reader has chosen, and the controls, list and keys that change it.
// Each change goes through `choose`, and the page is drawn from its address.

const PAGE_ROWS = 200;
const HELP = "Click or tap to zoom. Keys: / searches, Up and Down move, Enter zooms in, Escape zooms out.";
// Of one row and of several that match, but have nothing to show in a measure.
const ABSENT = {
  size: ["takes no room in the file", "take no room in the file"],
  memory: ["takes no memory", "take no memory"],
  changes: ["did not change", "did not change"],
};

const report = JSON.parse(byId("data").textContent);
const [map, list, search] = ["map", "list", "search"].map(byId);
const state = { artifact: null, trail: [] };

function choose(changes, replacesLast = false) {
  const hash = hashOf({ ...choicesOf(location.hash), ...changes });
  if (hash !== (location.hash || "#")) history[replacesLast ? "replaceState" : "pushState"](null, "", hash);
  follow();
}

function openArtifact(path) {
  choose({ artifact: path, view: "", mode: "", search: "", zoom: [] });
  byId("title").focus();
}

function follow() {
  const chosen = choicesOf(location.hash);
  const artifact = report.artifacts.find(({ path }) => path === chosen.artifact) ?? report.artifacts[0];
  const views = Object.keys(artifact.views);
  const view = [chosen.view, artifact.view].find((name) => views.includes(name)) ?? views[0];
  const has = (column) => artifact.views[view].some((row) => row[column]);
  const modes = ["size", has(2) && "memory", has(3) && "changes"].filter(Boolean);
  const mode = [chosen.mode, artifact.against && "changes", "size"].find((name) => modes.includes(name));
  const words = chosen.search.toLowerCase().split(/\s+/).filter(Boolean);
  const isSame = artifact === state.artifact && view === state.view && mode === state.mode &&
    words.join(" ") === state.words.join(" ");
  if (artifact !== state.artifact) showFacts(artifact, report, openArtifact);
  const hasOverhead = mode === "size" && has(4);
  Object.assign(state, { artifact, view, mode, words, hasOverhead });
  state.listing = chosen.listing === "grouped" ? "grouped" : "flat";
  state.trail = trailOf(isSame ? state.trail[0] : rootOf(matching(view)), chosen.zoom);
  byId("artifact").selectedIndex = report.artifacts.indexOf(artifact);
  if (search.value !== chosen.search) search.value = chosen.search;
  offer("views", views, view, (value) => choose({ view: value, zoom: [] }), artifact.titles);
  offer("modes", modes, mode, (value) => choose({ mode: value, zoom: [] }), artifact.titles);
  const hasGroups = state.listing === "grouped" || childrenOf(state.trail[0]).some(isGroup);
  offer("listings", hasGroups ? ["flat", "grouped"] : [], state.listing, (value) => choose({ listing: value }));
  byId("notes").replaceChildren(...artifact.notes[view].map((note) => element("li", "", ...sentence(note))));
  show();
}

// The buttons stay while their values do, so that the one that was pressed keeps the focus.
function offer(id, values, chosen, act, titles = {}) {
  const group = byId(id);
  if ([...group.children].map((button) => button.value).join() !== values.join()) {
    group.replaceChildren(...values.map((value) => Object.assign(element("button"), { value })));
  }
  for (const button of group.children) {
    button.textContent = titles[button.value] ?? capital(button.value);
    button.setAttribute("aria-pressed", button.value === chosen);
    button.onclick = () => act(button.value);
  }
  group.hidden = values.length < 2;
}

function matching(view) {
  const holds = (row, word) => (row.lower ??= [row[0], ...row.slice(5)].join(" ").toLowerCase()).includes(word);
  return state.artifact.views[view].filter((row) => state.words.every((word) => holds(row, word)));
}

function rootOf(rows) {
  const title = state.artifact.titles[state.view].toLowerCase();
  const leaves = leavesOf(rows, title, state.mode);
  const absent = state.words.length ? rows.length - leaves.length : 0;
  return groupOf(state.words.length ? "Matches" : `All ${title}`, leaves, { leaves, level: 0, absent });
}

function show() {
  const group = state.trail.at(-1);
  byId("trail").replaceChildren(...state.trail.map((node, index) => {
    const button = element("button", "", node.label);
    button.onclick = () => zoomOut(index + 1);
    return button;
  }));
  const rows = `${counted(group.count)} ${group.count === 1 ? "row" : "rows"}`;
  const absent = group.absent ? `; ${counted(group.absent)} more ${ABSENT[state.mode][+(group.absent > 1)]}` : "";
  byId("count").textContent = group.count ? `${rows}, ${amount(group, state.mode)}${absent}` : "";
  byId("empty").replaceChildren(...(group.count ? [] : whyEmpty(group)));
  byId("panes").hidden = byId("detail").hidden = !group.count;
  byId("overhead").hidden = !group.count || !state.hasOverhead;
  byId("detail").textContent = HELP;
  byId("columns").replaceChildren(
    element("span", "name", "Name"), ...columnsOf(state).map((title) => element("span", "cell", title)));
  drawMap();
  state.listed = state.listing === "flat" ? leavesBelow(group) : childrenOf(group);
  list.replaceChildren();
  list.scrollTop = 0;
  listMore();
}

function whyEmpty({ absent }) {
  if (!state.words.length) return ["Nothing to show."];
  if (absent) {
    const rows = matching(state.view), words = ABSENT[state.mode][+(absent > 1)];
    const other = Object.keys(ABSENT).find((mode) => leavesOf(rows, "", mode).length);
    return [
      absent > 1 ? `${counted(absent)} names match, and ${words}.` : `${rows[0][0]} ${words}.`,
      other ? action(`Show ${other}`, () => choose({ mode: other })) : "",
    ];
  }
  const elsewhere = Object.keys(state.artifact.views).filter((view) => matching(view).length);
  return ["No name matches.", ...elsewhere.map((view) =>
    action(`Look in ${state.artifact.titles[view]}`, () => choose({ view })))];
}

function drawMap() {
  const group = state.trail.at(-1);
  const box = { x: 0, y: 0, width: map.clientWidth + 1, height: map.clientHeight + 1 };
  map.replaceChildren();
  if (group.count) drawTiles(map, group, box, state.mode);
}

function listMore() {
  const start = list.children.length;
  for (const node of state.listed.slice(start, start + PAGE_ROWS)) {
    const row = rowOf(node, state.listed[0].weight, state);
    row.classList.toggle("opens", Boolean(memberOf(node)));
    row.tabIndex = list.children.length ? -1 : 0; // the list is one stop for the Tab key
    list.append(row);
  }
}

function describe(node) {
  byId("detail").replaceChildren(...detailOf(node));
}

function point(node) {
  describe(node);
  for (const tile of map.querySelectorAll(".tile")) {
    const drawn = tile.route.at(-1);
    tile.classList.toggle("marked", drawn === node || (!isGroup(node) && drawn.name === node.name));
  }
}

function focusRow(row, options) {
  if (!row) return;
  for (const other of list.querySelectorAll("[tabindex='0']")) other.tabIndex = -1;
  row.tabIndex = 0;
  row.focus(options);
}

const holds = (group, leaf) => isGroup(group) && leavesBelow(group).some(({ name }) => name === leaf.name);
const rowWhere = (test) => [...list.children].find(({ node }) => test(node)) ?? list.firstChild;

// The artifact that a row stands for, if it has a report. a.tar/ lists what a.tar holds.
function memberOf(node) {
  const holders = [state.artifact.path, state.artifact.path.replace(/\/$/, "")];
  return !isGroup(node) && report.artifacts.find(({ inside, name }) => holders.includes(inside) && name === node.name);
}

// One step towards a node, which stays the one that is described. A file opens its own report.
function zoomIn(node, step, focusing) {
  step ??= isGroup(node) ? node : childrenOf(state.trail.at(-1)).find((child) => holds(child, node));
  const member = memberOf(node);
  if (member) return openArtifact(member.path);
  if (!step || !isGroup(step)) return point(node);
  choose({ zoom: [...state.trail.slice(1), step].map(stepTo) });
  focusRow(rowWhere(({ name }) => name === node.name), focusing);
  if (!isGroup(node)) point(node);
}

function zoomOut(length) {
  const left = state.trail[length], name = document.activeElement.node?.name;
  choose({ zoom: state.trail.slice(1, length).map(stepTo) });
  focusRow(rowWhere((node) => node === left || node.name === name));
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
    choose({ search: "" });
    search.focus();
  }
  event.preventDefault();
}

function start() {
  const picker = byId("artifact");
  report.artifacts.forEach(({ name, depth, size, delta }) => {
    const change = delta ? `, ${formatChange(delta)}` : "";
    picker.append(element("option", "", `${"\u2003".repeat(depth)}${name} (${formatSize(size)}${change})`));
  });
  picker.hidden = report.artifacts.length < 2;
  picker.onchange = () => choose({ artifact: report.artifacts[picker.selectedIndex].path, mode: "", zoom: [] });
  offerDark(byId("theme"));
  // A search is one step for Back, however many letters it has.
  search.oninput = () => choose({ search: search.value, zoom: [] }, Boolean(choicesOf(location.hash).search));
  // On a phone the list is below the map, which must not scroll away under the finger.
  map.onclick = ({ target: { route } }) => route && zoomIn(route.at(-1), route[0], { preventScroll: true });
  map.onmousemove = ({ target }) => target.route && describe(target.route.at(-1));
  const withRow = (act) => ({ target }) => target.closest(".row") && act(target.closest(".row").node);
  list.onclick = withRow(zoomIn);
  list.onmouseover = withRow(point);
  list.addEventListener("focusin", withRow(point));
  list.onscroll = () => list.scrollTop + 2 * list.clientHeight > list.scrollHeight && listMore();
  list.onkeydown = onListKey;
  document.onkeydown = onKey;
  window.onresize = drawMap;
  window.onpopstate = follow;
  byId("main").hidden = false;
  follow();
}

if (report.artifacts.length) start();
else byId("kind").textContent = "The build has no artifacts.";
