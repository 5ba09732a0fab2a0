// One row of the list. Long names share their start, so a row shows what sets it apart.

const IN_SIGHT = 18; // letters of a label that the narrowest list still shows
const AROUND = 10, LONGEST_LINE = 200;

const patternOf = (words) => new RegExp(
  `(${words.map((word) => word.replace(/[^\w\u0080-\uffff]/g, "\\$&")).join("|")})`, "i");

function marked(text, words) {
  const pieces = words.length ? text.split(patternOf(words)) : [text];
  return pieces.map((piece, at) => (at % 2 ? element("mark", "", piece) : piece));
}

// The words that the label does not show, each with the letters around it.
function excerptOf(node, words) {
  const hidden = words.filter((word) => !node.label.slice(0, IN_SIGHT).toLowerCase().includes(word));
  return hidden.map((word, index) => {
    const pattern = patternOf([word]);
    const text = [node.name, ...node.mangled].find((name) => pattern.test(name)) ?? node.name;
    const at = text.search(pattern), start = Math.max(0, at - AROUND);
    const end = at + word.length + (index + 1 < hidden.length ? AROUND / 2 : LONGEST_LINE);
    return (start ? "\u2026" : "") + text.slice(start, end);
  }).join("  ");
}

// What comes before the label: a class or a folder.
function scopeOf({ name, label, path }) {
  const joint = name.includes("::") ? "::" : "/";
  return label === name ? "" : path.slice(0, -1).filter((part) => !part.endsWith("*")).join(joint);
}

function columnsOf({ artifact, mode, hasOverhead }) {
  if (mode === "changes") return ["Change", "Now"];
  return hasOverhead ? ["Code", "Overhead", "Size"] : [artifact.titles[mode] ?? capital(mode), "Share"];
}

function cellsOf(node, { mode, hasOverhead, trail }) {
  const cell = (classes, text) => element("span", `cell ${classes}`, text);
  if (mode === "changes") {
    return [cell(signOf(node.delta), formatChange(node.delta)), cell("faint", formatSize(node.size))];
  }
  const size = cell("", formatSize(node.weight));
  if (!hasOverhead) return [size, cell("faint", `${((100 * node.weight) / trail[0].weight).toFixed(1)}%`)];
  const parts = [node.own, node.overhead].map((part) => (node.own + node.overhead ? formatSize(part) : ""));
  return [...parts.map((text) => cell("faint", text)), size];
}

function rowOf(node, largest, shown) {
  const { words, mode, hasOverhead, listing } = shown;
  const below = isGroup(node) ? "" : excerptOf(node, words) || (listing === "flat" ? scopeOf(node) : "");
  const row = element(
    "button", isGroup(node) ? "row group" : "row",
    element("span", "name", ...marked(node.label, words)),
    ...cellsOf(node, shown),
    below && element("span", "scope faint", ...marked(below, words)),
  );
  row.node = node;
  row.classList.toggle("unnamed", node.name[0] === "[");
  row.style.setProperty("--share", node.weight / largest);
  row.style.setProperty("--own", (node.weight - (hasOverhead ? node.overhead : 0)) / largest);
  if (mode === "changes") row.style.setProperty("--bar", `var(--${signOf(node.delta) || "faint"})`);
  return row;
}

function detailOf(node) {
  const parts = node.overhead ? `: ${counted(node.own)} of code or data, ${counted(node.overhead)} of overhead` : "";
  const facts = [
    isGroup(node) && `${counted(node.count)} rows`,
    `${counted(node.size)} bytes in the file${parts}`,
    node.memory && `${counted(node.memory)} in memory`,
    node.delta && `changed by ${formatChange(node.delta)}`,
  ];
  return [
    element("span", "sizes", facts.filter(Boolean).join("; ")),
    element("b", "", node.name),
    element("span", "", (node.mangled ?? []).join("  ")),
  ];
}
