// The cards that no project changes: disk, queue, workers, the shared cache and the users.

const PART_COLOURS = ["blue", "hit", "violet", "miss", "rose", "grey", "ink"];
const lead = (amount, words) => element("p", "lead", element("b", "", amount), ` ${words}`);

function diskCard({ parts, cap }) {
  const used = sum(parts, (part) => part.size);
  const shown = parts.map((part, at) => ({ ...part, colour: PART_COLOURS[at % PART_COLOURS.length] }))
    .filter((part) => part.size);
  return card("Disk use", [cap ? `${percent(used, cap)} of the cap` : ""],
    lead(formatSize(used), cap ? `of ${formatSize(cap)}` : "in all"),
    meter(Math.max(cap ?? 0, used), shown.map((part) => [part.colour, part.size])),
    table([], shown.map((part) => [key(part.colour, part.name), formatSize(part.size)])));
}

// `workers` is null where there are none, and for a reader who may not learn of them.
function queueCard(served, running, workers) {
  const queue = served?.queue;
  const content = queue ? [
    lead(counted(queue.running), `of ${counted(queue.places)} places busy, ${counted(queue.waiting)} waiting`),
    meter(queue.places, [["blue", queue.running]]),
    queue.users.length
      ? table(["User", "Running", "Waiting"], queue.users.map((each) => [each.name, counted(each.running), counted(each.waiting)]))
      : "",
  ] : [lead(counted(running), `${running === 1 ? "build was" : "builds were"} running`)];
  if (served && !served.is_admin) return card("Queue", [], ...content);
  return card("Queue and workers", [], ...content, element("h3", "", "Workers"),
    workers ? workersTable(workers) : nothing("There are none: builds run on this machine."));
}

function workersTable({ alive, problem }) {
  if (!alive.length) return element("p", "grew", problem || "No worker answers.");
  return table([], alive.map((worker) => [
    element("span", "", worker.name, element("span", "aside", [worker.platform, ...worker.toolchains].join(", "))),
    `${worker.running} of ${worker.builds} busy`,
  ]));
}

function sharedCacheCard({ size, cap, protocols }) {
  const rows = protocols.map(({ name, hits, misses, sent, received }) =>
    [name, percent(hits, hits + misses), counted(hits), formatSize(sent), formatSize(received)]);
  return card("Shared cache", ["requests since the server started"],
    lead(formatSize(size), `of ${formatSize(cap)}`), meter(cap, [["grey", size]]),
    rows.length ? table(["Protocol", "Hit rate", "Hits", "Sent", "Received?"], rows) : nothing("No tool has asked it yet."));
}

function usersCard(users, disk, address) {
  const sizes = new Map(disk.users.map((part) => [part.name, part.size]));
  const rows = users.map(({ name, hits, misses, saved_ms, build_ms }) => [
    link(name, address({ user: name })), counted(hits + misses), percent(hits, hits + misses),
    formatDuration(saved_ms), formatDuration(build_ms), formatSize(sizes.get(name) ?? 0),
  ]);
  return card("Users", ["all projects"], element("div", "scroller",
    table(["User", "Builds", "Hit rate", "Saved", "Building?", "Disk?"], rows)));
}

function link(text, address) {
  const made = element("a", "", text);
  made.href = address;
  return made;
}
