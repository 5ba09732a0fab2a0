// Flat rows become a tree, by the namespaces, folders and prefixes in their names.

const DEEPEST = 12;

// The groups that hold a name, outermost first, and then its own label.
function pathOf(name, view) {
  if (name.startsWith("[")) return [name];
  if (name.includes("::")) return scopesOf(name);
  const isSymbol = view === "symbols" || view === "templates";
  const folders = name.split("/").filter(Boolean);
  const last = folders.pop() ?? name;
  const prefix = isSymbol && /^_*[A-Za-z0-9]+[_.](?=.)/.exec(last);
  return [...folders, ...(prefix ? [prefix[0] + "*"] : []), last];
}

// Splits at each :: that is outside brackets, and drops a return type.
function scopesOf(name) {
  const role = /^[\w -]+ (for|to) /.exec(name)?.[0] ?? ""; // as in "vtable for "
  let scopes = [], start = role.length, depth = 0;
  for (let at = start; at < name.length; at++) {
    const letter = name[at];
    if (depth === 0) {
      if (at === start ? name.startsWith("operator", at) : letter === "(") break;
      if (letter === " ") {
        if (name[at + 1] === "[" || name[at + 1] === "(" && name[at + 2] !== "a") break;
        scopes = [];
        start = at + 1;
      } else if (letter === ":" && name[at + 1] === ":") {
        scopes.push(name.slice(start, at));
        start = ++at + 1;
      }
    }
    if ("<({[".includes(letter)) depth++;
    else if (">)}]".includes(letter) && depth) depth--;
  }
  return [...scopes, role + name.slice(start)];
}

// `weight` is what the area shows: the size, or how much it changed in either direction.
function leavesOf(rows, view, mode) {
  const leaves = [];
  for (const row of rows) {
    const [name, size, memory, delta, body, ...mangled] = row;
    const [own, overhead] = body === undefined ? [0, 0] : [body, size - body];
    const weight = mode === "changes" ? Math.abs(delta) : mode === "memory" ? memory : size;
    if (!weight) continue;
    const path = (row.path ??= pathOf(name, view));
    const label = path.at(-1);
    leaves.push({ name, label, path, mangled, size, own, overhead, memory, delta, weight, count: 1 });
  }
  return leaves.sort(heaviestFirst);
}

function heaviestFirst(a, b) {
  return b.weight - a.weight;
}

function groupOf(label, members, more) {
  const sums = { size: 0, own: 0, overhead: 0, memory: 0, delta: 0, weight: 0, count: 0 };
  const group = { name: label, label, ...sums, ...more };
  for (const member of members) {
    group.size += member.size;
    group.own += member.own;
    group.overhead += member.overhead;
    group.memory += member.memory;
    group.delta += member.delta;
    group.weight += member.weight;
    group.count += member.count;
  }
  return group;
}

// A group is only divided when it is first drawn, so a large file costs what is looked at.
function childrenOf(group) {
  if (group.children) return group.children;
  const children = [], byLabel = new Map(), level = group.level;
  for (const leaf of group.leaves) {
    if (level >= Math.min(leaf.path.length - 1, DEEPEST)) children.push(leaf);
    else if (byLabel.has(leaf.path[level])) byLabel.get(leaf.path[level]).push(leaf);
    else byLabel.set(leaf.path[level], [leaf]);
  }
  for (const leaves of byLabel.values()) {
    if (leaves.length === 1) {
      children.push(level ? leaves[0] : { ...leaves[0], label: leaves[0].name });
      continue;
    }
    // Groups that hold nothing but one other are joined.
    const { name, path } = leaves[0];
    const shares = (at) => (leaf) => at < leaf.path.length - 1 && leaf.path[at] === path[at];
    let end = level + 1;
    while (end < DEEPEST && leaves.every(shares(end))) end++;
    const label = path.slice(level, end).join(name.includes("::") ? "::" : "/");
    children.push(groupOf(label, leaves, { leaves, level: end }));
  }
  return (group.children = children.sort(heaviestFirst));
}

// The children from one on, as a group.
function restOf(children, from) {
  const rest = children.slice(from);
  return groupOf(`${counted(rest.length)} smaller`, rest, { children: rest, from });
}

function leavesBelow(node) {
  if (!isGroup(node)) return [node];
  return node.leaves ?? (node.below ??= node.children.flatMap(leavesBelow).sort(heaviestFirst));
}

function isGroup(node) {
  return Boolean(node.leaves || node.children);
}
