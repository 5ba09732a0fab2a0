// The reader's choices as the end of the page's address, so that Back, reload and a link keep them.

// A choice that is left out, or that the artifact does not have, gets its default.
function choicesOf(hash) {
  const found = new URLSearchParams(hash.slice(1));
  const [artifact, view, mode, listing, search] =
    ["artifact", "view", "mode", "list", "search"].map((name) => found.get(name) ?? "");
  return { artifact, view, mode, listing, search, zoom: found.getAll("in") };
}

function hashOf({ artifact, view, mode, listing, search, zoom }) {
  const pairs = Object.entries({ artifact, view, mode, list: listing, search });
  return `#${new URLSearchParams([...pairs.filter(([, value]) => value), ...zoom.map((step) => ["in", step])])}`;
}

// Which tiles are drawn as one depends on the window, so such a group is known by where it starts.
const stepTo = (group) => (group.from === undefined ? group.label : `[after ${group.from}]`);

// As far as the steps lead: the page may have been written anew since the address was made.
function trailOf(root, steps) {
  const trail = [root];
  for (const step of steps) {
    const children = childrenOf(trail.at(-1)), from = Number(/^\[after (\d+)\]$/.exec(step)?.[1]);
    const next = from < children.length
      ? restOf(children, from) : children.find((node) => isGroup(node) && node.label === step);
    if (!next) break;
    trail.push(next);
  }
  return trail;
}
