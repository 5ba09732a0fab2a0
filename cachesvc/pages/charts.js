// The forms that figures take: charts, ranked bars, meters and tables.

const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);
const most = (items, amount) => items.reduce((top, item) => Math.max(top, amount(item)), 0);
const plural = (number, one, many = `${one}s`) => `${counted(number)} ${number === 1 ? one : many}`;
const percent = (part, whole) => (whole ? `${Math.round((100 * part) / whole)}%` : "\u2013");

function formatDuration(ms) {
  if (ms < 100) return `${Math.round(ms)} ms`;
  if (ms < 120e3) return `${(ms / 1e3).toFixed(1)} s`;
  return ms < 7200e3 ? `${Math.round(ms / 60e3)} min` : `${(ms / 3600e3).toFixed(1)} h`;
}

const DATE = { day: "numeric", month: "short" }, CLOCK = { hour: "2-digit", minute: "2-digit" };
const DAYS = new Intl.DateTimeFormat("en-GB", { ...DATE, timeZone: "UTC" });
const MOMENTS = new Intl.DateTimeFormat("en-GB", { ...DATE, ...CLOCK });
const formatDay = (day) => DAYS.format(new Date(day));
const formatMoment = (seconds) => MOMENTS.format(seconds * 1000);

function sized(made, share, start = 0) {
  made.style.setProperty("--share", share || 0);
  made.style.setProperty("--start", start || 0);
  return made;
}

const key = (colour, label) => element("span", `key ${colour}`, label);
const nothing = (words) => element("p", "faint", words);
const heading = (tag, title, ...aside) =>
  element("div", "heading", element(tag, "", title), element("span", "aside", ...aside));
const card = (title, aside, ...content) =>
  element("section", "card", heading("h2", title, ...aside), ...content);

function cut(tag, classes, text) {
  const made = element(tag, `cut ${classes}`, text);
  made.title = text;
  return made;
}

// Cut in the middle where room is short, since a command or a path often ends with what matters.
function endsOf(text, prefix = "") {
  const [, start, end] = text.match(/^(.*?)([ /][^ /]{1,22})?$/su);
  const made = element("span", "ends",
    element("span", "cut", element("span", "faint", prefix), element("code", "", start)), element("code", "", end ?? ""));
  made.title = text;
  return made;
}

function focusable(made, label) {
  made.tabIndex = 0;
  made.setAttribute("aria-label", label);
  if (made.tagName !== "UL") made.setAttribute("role", "group");
  return made;
}

// One stop for the Tab key. The arrows or a pointer choose an item, and the line returned tells of it.
function explorable(area, label, items, describe, first) {
  const readout = element("p", "readout");
  let at = first;
  const choose = (index, isMarked = true) => {
    items[at].classList.remove("marked");
    at = Math.max(0, Math.min(index, items.length - 1));
    items[at].classList.toggle("marked", isMarked);
    const [name, words] = describe(at);
    readout.replaceChildren(element("b", "", name), " ", words);
  };
  focusable(area, `${label}. The arrow keys move through it.`);
  area.onpointerover = ({ target }) => {
    const index = items.findIndex((item) => item.contains(target));
    if (index >= 0) choose(index);
  };
  area.onfocus = () => {
    readout.setAttribute("aria-live", "polite");
    choose(at);
  };
  area.onblur = area.onpointerleave = () => choose(at, area === document.activeElement);
  area.onkeydown = (event) => {
    const steps = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1, Home: -1e9, End: 1e9 };
    if (!(event.key in steps) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    choose(at + steps[event.key]);
    items[at].scrollIntoView({ block: "nearest" });
  };
  choose(first, false);
  return readout;
}

// `paths` maps a class to a list of points, each a share of the width and one of the height.
function drawing(colour, paths) {
  const make = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    return made;
  };
  const svg = make("svg", { viewBox: "0 0 1000 1000", preserveAspectRatio: "none", class: colour });
  for (const [kind, points] of Object.entries(paths)) {
    const places = points.map(([x, y]) => `${(1000 * x).toFixed(1)} ${(1000 - 1000 * y).toFixed(1)}`);
    const d = kind === "dots" ? places.map((place) => `M${place}h0`).join("") : `M${places.join("L")}`;
    if (points.length) svg.append(make("path", { class: kind, d }));
  }
  return svg;
}

const ticks = (classes, labels) =>
  element("div", classes, ...labels.map((label) => element("span", "", label)));
const chart = (scale, plot, dates) =>
  element("div", "chart", ticks("scale", scale), plot, ticks("dates", dates));

// `stack` gives a day's bars, each a colour and a share of the height. `over` is drawn on top.
function dayChart(label, days, scale, stack, describe, ...over) {
  const columns = days.map((day) => element("div", "column",
    ...stack(day).filter(([, share]) => share).map(([colour, share]) => sized(element("i", colour), share))));
  const plot = element("div", "plot", ...columns, ...over);
  const dates = [0, (days.length - 1) >> 1, days.length - 1].map((at) => formatDay(days[at].day));
  const latest = Math.max(0, days.findLastIndex((day) => day.hits + day.misses));
  const told = (at) => [formatDay(days[at].day), describe(days[at])];
  return [chart(scale, plot, dates), explorable(plot, label, columns, told, latest)];
}

// The least round duration that holds this one, and the labels of a scale up to it.
function durationScale(ms) {
  const [unit, name] = ms > 3600e3 ? [3600e3, "h"] : ms > 60e3 ? [60e3, "min"] : [1e3, "s"];
  const power = 10 ** Math.floor(Math.log10(Math.max(ms, 100) / unit));
  const top = [1, 2, 3, 4, 6, 8, 10].find((times) => times * power * unit >= ms) * power;
  const label = (value) => `${Number(value.toPrecision(3))} ${name}`;
  return [top * unit, ["0", label(top / 2), label(top)]];
}

// A size's share of a height that holds these with a margin, and the labels at some such shares.
function sizeScale(sizes, shares) {
  const top = most(sizes, (size) => size), bottom = Math.min(...sizes);
  const margin = Math.max((top - bottom) / 6, top / 100, 1);
  const [low, high] = [Math.max(0, bottom - margin), top + margin];
  const [unit, unitName] = high >= 1 << 30 ? [1 << 20, "MiB"] : high >= 1 << 20 ? [1024, "KiB"] : [1, "B"];
  const finely = (size) => `${counted(Math.round(size / unit))} ${unitName}`;
  const marks = shares.map((share) => low + share * (high - low));
  const areApart = new Set(marks.map(formatSize)).size === marks.length;
  return [(size) => (size - low) / (high - low), marks.map(areApart ? formatSize : finely)];
}

// Each row has a name, a weight, a remark and an amount. With the focus, long names unfold.
function ranked(label, colour, rows) {
  const top = most(rows, (row) => row.weight);
  return focusable(element("ul", `ranked ${colour}`, ...rows.map(({ name, weight, remark, amount }) =>
    sized(element("li", "", name, remark, element("b", "", amount)), weight / top))), label);
}

const meter = (whole, parts) => element("div", "meter",
  ...parts.map(([colour, amount]) => sized(element("i", colour), amount / whole)));

// A heading that ends with "?" names a column that a phone does without.
function table(headings, rows) {
  const cell = (tag, content, at) => element(tag, headings[at]?.endsWith("?") ? "optional" : "", content);
  return element("table", "",
    headings.length ? element("tr", "", ...headings.map((text, at) => cell("th", text.replace("?", ""), at))) : "",
    ...rows.map((row) => element("tr", "", ...row.map((content, at) => cell("td", content, at)))));
}
