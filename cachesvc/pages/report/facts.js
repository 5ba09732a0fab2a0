// The parts of the page that hold still: an artifact's figures, warnings, reasons, libraries and advice.

const MOST_NAMED = 3; // of the other artifacts that have warnings

function amount(node, mode) {
  return mode === "changes" ? formatChange(node.delta) : formatSize(node.weight);
}

function showFacts(artifact, report, open) {
  const linkTo = ({ name, path }) => action(name, () => open(path));
  const holder = report.artifacts.find(({ path }) => path === artifact.inside);
  document.title = `${artifact.path}: size report`;
  byId("title").textContent = artifact.name;
  byId("kind").replaceChildren(artifact.kind, ...(holder ? [", in ", linkTo(holder)] : []));
  byId("figures").replaceChildren(...artifact.figures.map(([label, size, delta, remark]) => {
    const made = figure(label, formatSize(size));
    if (remark) made.append(element("dd", `change ${signOf(delta)}`, remark));
    return made;
  }));
  // A package's verdict already names the members at fault.
  const isTold = (other, concern) => (other === holder || other.inside === artifact.path) &&
    concern.startsWith("does not run") && artifact.concerns.includes(concern);
  const others = report.artifacts.filter((other) =>
    other !== artifact && other.concerns.some((concern) => !isTold(other, concern)));
  byId("alerts").replaceChildren(...[...report.alerts, ...artifact.alerts].map(alertOf), ...alertsOf(others, linkTo));
  byId("reasons").replaceChildren(...[
    card("Why it changed", listOf("causes", artifact.causes.map((cause) => sentence(cause)))),
    ...artifact.why.map(whyCard),
  ].filter(Boolean));
  byId("cards").replaceChildren(...[
    card("Advice", listOf("advice", artifact.advice.map(adviceOf))),
    report.artifacts.length > 1 && card("Artifacts", artifactTable(report.artifacts, linkTo)),
    card("Libraries", libraryTree(artifact.libraries)),
    card("About the file", ...artifact.facts.map(([label, words]) => tags(label, words))),
    card("Modules", table(["Module", "Version"], artifact.modules)),
  ].filter(Boolean));
}

function alertOf({ label, text, is_good, details }) {
  return element("li", is_good ? "alert good" : "alert",
    element("b", "", label), text && !is_good ? ": " : " ", ...sentence(text), listOf("", details.map((each) => sentence(each))) || "");
}

// Or a build whose first artifact is sound would look healthy.
function alertsOf(others, linkTo) {
  const named = others.slice(0, MOST_NAMED).map((other) => [linkTo(other), `: ${other.concerns.join(", ")}`]);
  if (others.length > MOST_NAMED) named.push([`and ${counted(others.length - MOST_NAMED)} more, under Artifacts`]);
  const title = others.length > 1 ? "Other artifacts have warnings" : "Another artifact has a warning";
  return others.length ? [element("li", "alert", element("b", "", title), listOf("", named))] : [];
}

function whyCard({ name, summary: [before, retained, after], chain, notes }) {
  const links = chain.map(([step, origin]) => element("li", "", element("code", "", step), " ", element("span", "faint", origin)));
  return card(`Why ${name} is there`,
    element("p", "", ...sentence(before.replace(/^the /, "The ")), element("b", "", retained), after),
    links.length && element("ol", "chain", ...links),
    listOf("faint", notes.map((note) => sentence(note))));
}

function adviceOf({ title, saving, how }) {
  return [element("h3", "", title), element("span", "saving", saving), element("p", "", ...sentence(how))];
}

function artifactTable(artifacts, linkTo) {
  const hasChanges = artifacts.some(({ delta }) => delta);
  const rows = artifacts.map(({ name, path, inside, size, delta, concerns }) => [
    element("div", inside ? "member" : "", linkTo({ name, path }), " ", ...concerns.map((word) => element("span", "tag missing", word))),
    formatSize(size),
    ...(hasChanges ? [element("span", signOf(delta), delta ? formatChange(delta) : "")] : []),
  ]);
  return table(["Artifact", "Size", ...(hasChanges ? ["Change"] : [])], rows, "sizes");
}

function card(title, ...parts) {
  const shown = parts.filter(Boolean);
  return shown.length && element("section", "card", element("h2", "", title), ...shown);
}

function listOf(classes, items) {
  return items.length && element("ul", classes, ...items.map((content) => element("li", "", ...content)));
}

function table(headings, rows, classes = "") {
  const line = (tag, cells) => element("tr", "", ...cells.map((content) => element(tag, "", content)));
  const made = element("table", classes, line("th", headings));
  for (const row of rows) made.append(line("td", row));
  return rows.length && element("div", "scroller", made);
}

function tags(label, words) {
  return element("p", "tags", element("span", "faint", `${label} `), ...words.map((word) => element("span", "tag", word)));
}

function libraryTree(libraries) {
  const lists = [element("ul", "libraries")];
  for (const { depth, name, place, marks } of libraries) {
    if (depth === lists.length) lists.push(lists.at(-1).lastChild.appendChild(element("ul")));
    lists.length = depth + 1;
    lists[depth].append(element(
      "li", "", element("span", "", name),
      ...marks.map((mark) => element("span", `tag ${mark.split(" ")[0]}`, mark)),
      element("span", "faint", place),
    ));
  }
  return libraries.length && lists[0];
}
