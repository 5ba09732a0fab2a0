// The parts of the page that hold still: an artifact's figures, libraries and advice.

function amount(node, mode) {
  return mode === "changes" ? formatChange(node.delta) : formatSize(node.weight);
}

function showFacts(artifact) {
  document.title = `${artifact.path}: size report`;
  byId("title").textContent = artifact.path;
  byId("kind").textContent = artifact.kind;
  byId("damaged").textContent = `Damaged: ${artifact.damaged}`;
  byId("damaged").hidden = !artifact.damaged;
  const { size, delta, against, memory, compressed } = artifact;
  byId("figures").replaceChildren(...[
    figure("File", formatSize(size)),
    delta !== null &&
      figure(`Against ${against || "the previous build"}`, formatChange(delta), signOf(delta)),
    memory && figure("In memory", formatSize(memory)),
    compressed !== null && figure("With gzip", formatSize(compressed)),
  ].filter(Boolean));
  byId("cards").replaceChildren(...[
    card("Advice", table("advice", artifact.advice)),
    card(
      "Dependencies",
      tags("Requires", artifact.requires),
      tags("Hardening", artifact.hardening),
      tags("No longer needs", artifact.lost),
      libraryTree(artifact.libraries),
    ),
    card("Modules", table("", artifact.modules)),
  ].filter(Boolean));
}

function card(title, ...parts) {
  const shown = parts.filter(Boolean);
  return shown.length && element("section", "card", element("h2", "", title), ...shown);
}

function table(classes, rows) {
  const made = element("table", classes);
  for (const row of rows) made.append(element("tr", "", ...row.map((c) => element("td", "", c))));
  return rows.length && made;
}

function tags(label, words) {
  const made = element("p", "tags", element("span", "faint", `${label} `));
  for (const word of words) made.append(element("span", "tag", word));
  return words.length && made;
}

function libraryTree(libraries) {
  const lists = [element("ul")];
  for (const { depth, name, place, marks } of libraries) {
    if (depth === lists.length) lists.push(lists.at(-1).lastChild.appendChild(element("ul")));
    lists.length = depth + 1;
    lists[depth].append(element(
      "li", "", element("span", "", name),
      ...marks.map((mark) => element("span", `tag ${mark}`, mark)),
      element("span", "faint", place),
    ));
  }
  return libraries.length && lists[0];
}
