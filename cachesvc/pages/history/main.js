// One artifact's size, or the total, at each commit. The largest jumps have numbers in the plot.

const MEASURES = {
  size: "File", memory_size: "In memory", flash_size: "Flash", ram_size: "RAM", compressed_size: "With gzip",
};
const MOST_DOTS = 100, ID_LENGTH = 8;

const { title, commits, jumps, notes } = JSON.parse(byId("data").textContent);
const idOf = ({ commit }) => commit.slice(0, ID_LENGTH);
const seriesOf = ({ series, path }) => series || path;
const artifactsOf = (commit, series) => commit.artifacts.filter((each) => !series || seriesOf(each) === series);
const named = (commit) => [element("code", "", idOf(commit)), commit.subject];
const changeOf = (delta, tag = "span") => element(tag, signOf(delta), delta ? formatChange(delta) : "");

// A commit that did not build has no size, and the next one's change is from the last that did.
function pointsOf(series, measure) {
  let last = null;
  return commits.map((commit) => {
    if (commit.failure) return { commit, size: null };
    const size = sum(artifactsOf(commit, series), (each) => each[measure] ?? 0), delta = size - (last ?? size);
    last = size;
    return { commit, size, delta };
  });
}

// An artifact that a commit removed is known by the path that it had before.
function jumpsOf(series) {
  const paths = new Set(commits.flatMap((commit) => artifactsOf(commit, series).map(({ path }) => path)));
  return jumps.filter(({ path }) => paths.has(path)).map((jump, index) => ({ ...jump, number: index + 1 }));
}

const numberOf = (jump) => element("span", `number ${signOf(jump.size_delta)}`, String(jump.number));

function plotOf(points, shownJumps) {
  const [y, scale] = sizeScale(points.map(({ size }) => size).filter((size) => size !== null), [0, 0.5, 1]);
  const at = ({ commit }) => shownJumps.filter((jump) => jump.commit === commit.commit);
  const columns = points.map((point) => element("div", point.size === null ? "column failed" : "column",
    ...at(point).slice(0, 1).map((jump) => sized(numberOf(jump), y(point.size)))));
  const dots = points.flatMap(({ size }, index) => (size === null ? [] : [[(index + 0.5) / points.length, y(size)]]));
  const line = dots.flatMap(([x, height], index) => [[x, (dots[index - 1] ?? dots[0])[1]], [x, height]]);
  const plot = element("div", "plot", ...columns, drawing("blue", { line, dots: dots.length <= MOST_DOTS ? dots : [] }));
  const told = (index) => {
    const { commit, size, delta } = points[index];
    const amount = size === null ? `Not built: ${commit.failure}` : `${counted(size)} bytes${delta ? `, ${formatChange(delta)}` : ""}`;
    return [`${idOf(commit)} ${commit.subject}`, [amount, ...at(points[index]).map(({ cause }) => cause.replaceAll("`", ""))].filter(Boolean).join(". ")];
  };
  const ends = [...new Set([commits[0], commits.at(-1)])].map(idOf);
  return [chart(scale, plot, ends), explorable(plot, "Size by commit", columns, told, points.length - 1)];
}

function jumpsCard(shownJumps) {
  const items = shownJumps.map((jump) => element("li", "", numberOf(jump), element("div", "",
    element("p", "", jump.size_delta ? changeOf(jump.size_delta, "b") : "", jump.path),
    element("p", "commit", ...named(commits.find(({ commit }) => commit === jump.commit))),
    element("p", "cause", ...sentence(jump.cause)))));
  return card("Largest jumps", [],
    items.length ? element("ol", "jumps", ...items) : nothing("None of the largest jumps is here."));
}

function commitsCard(points) {
  const rows = points.toReversed().map(({ commit, size, delta }) => [
    element("div", "", ...named(commit), commit.failure ? element("p", "grew", commit.failure) : ""),
    size === null ? "not built" : formatSize(size), changeOf(delta),
  ]);
  return card("Commits", ["newest first"],
    focusable(element("div", "scroller", table(["Commit", "Size", "Change"], rows)), "Commits"));
}

function offer(id, options, wanted) {
  byId(id).replaceChildren(...options.map(([value, text]) => new Option(text, value, false, value === wanted)));
  byId(id).hidden = options.length < 2;
  return byId(id).value;
}

// The choices are in the address, so that a reload keeps them.
function show() {
  const chosen = new URLSearchParams(location.hash.slice(1));
  const latest = new Map(commits.flatMap(({ artifacts }) => artifacts.map((each) => [seriesOf(each), each.path])));
  const series = offer("series", [...(latest.size > 1 ? [["", "All artifacts"]] : []), ...latest], chosen.get("artifact"));
  const has = ([name]) => name === "size" || commits.some((commit) => artifactsOf(commit, series).some((each) => each[name]));
  const measure = offer("measure", Object.entries(MEASURES).filter(has), chosen.get("measure"));
  const points = pointsOf(series, measure), built = points.filter(({ size }) => size !== null);
  const [first, last] = [built[0], built.at(-1)], change = last.size - first.size;
  byId("title").textContent = latest.get(series) ?? "All artifacts";
  byId("figures").replaceChildren(
    figure(`At ${idOf(first.commit)}`, formatSize(first.size)),
    figure(`At ${idOf(last.commit)}`, formatSize(last.size)),
    figure("Change", formatChange(change), signOf(change)));
  byId("plot").replaceChildren(...plotOf(points, jumpsOf(series)));
  byId("cards").replaceChildren(jumpsCard(jumpsOf(series)), commitsCard(points));
}

function start() {
  const failed = commits.filter(({ failure }) => failure).length;
  document.title = `${title}: size history`;
  byId("kind").textContent = `${title}: ${plural(commits.length, "commit")}${failed ? `, of which ${counted(failed)} did not build` : ""}`;
  byId("notes").append(...notes.map((note) => element("p", "faint", ...sentence(note))));
  offerDark(byId("theme"));
  byId("main").hidden = false;
  if (failed === commits.length) {
    byId("plot").parentNode.hidden = true;
    byId("cards").append(commitsCard(pointsOf("", "size")));
    return;
  }
  byId("series").onchange = byId("measure").onchange = () => {
    location.hash = new URLSearchParams({ artifact: byId("series").value, measure: byId("measure").value });
  };
  window.onhashchange = show;
  show();
}

start();
