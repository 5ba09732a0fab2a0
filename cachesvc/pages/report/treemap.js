// Draws a group as nested tiles. Their number depends on the area, not on the number of rows.

const SMALLEST_AREA = 420; // square pixels; smaller tiles are drawn as one, which can be opened
const HEADER = 19;
const HUES = [255, 160, 65, 320, 205, 25, 120, 290];
const GREW_HUE = 45, SHRANK_HUE = 205;

// Fills a box strip by strip. A strip takes nodes while that keeps its worst tile squarer.
function layOut(nodes, { x, y, width, height }) {
  const scale = (width * height) / nodes.reduce((sum, node) => sum + node.weight, 0);
  const boxes = [];
  for (let first = 0; first < nodes.length; ) {
    const upright = width >= height, side = upright ? height : width;
    let end = first, area = 0, least = Infinity, most = 0, worst = Infinity;
    for (; end < nodes.length; end++) {
      const added = nodes[end].weight * scale, square = ((area + added) / side) ** 2;
      least = Math.min(least, added);
      most = Math.max(most, added);
      const ratio = Math.max(square / least, most / square);
      if (ratio > worst) break;
      worst = ratio;
      area += added;
    }
    const thickness = area / side;
    for (let along = 0; first < end; first++) {
      const length = (nodes[first].weight * scale) / thickness;
      boxes.push(upright
        ? { x, y: y + along, width: thickness, height: length }
        : { x: x + along, y, width: length, height: thickness });
      along += length;
    }
    if (upright) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
  return boxes;
}

function tilesOf(group, area, isTop) {
  const children = childrenOf(group);
  let count = children.findIndex((node) => (node.weight / group.weight) * area < SMALLEST_AREA);
  if (count < 0) return children;
  // Many equal rows may all be too small, and zooming must still get somewhere.
  if (isTop) count = Math.max(count, 100);
  if (count >= children.length - 1) return children;
  return [...children.slice(0, count), restOf(children, count)];
}

// Each tile gets a `route`: the nodes from below the drawn group down to its own.
function drawTiles(parent, group, box, mode, route = [], hue = null) {
  const nodes = tilesOf(group, box.width * box.height, !route.length);
  layOut(nodes, box).forEach(({ x, y, width, height }, index) => {
    const node = nodes[index], tile = element("div", "tile");
    const left = Math.round(x), top = Math.round(y);
    width = Math.round(x + width) - left - 1;
    height = Math.round(y + height) - top - 1;
    if (!(width > 0 && height > 0)) return;
    const ownHue = hue ?? HUES[index % HUES.length];
    const isRest = node.from !== undefined;
    const isOpen = isGroup(node) && !isRest && width > 64 && height > 56;
    tile.route = [...route, node];
    tile.classList.toggle("open", isOpen);
    tile.classList.toggle("rest", isRest);
    tile.classList.toggle("unnamed", mode === "changes" ? !node.delta : node.name[0] === "[");
    Object.assign(tile.style, {
      left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px`,
    });
    const signHue = node.delta > 0 ? GREW_HUE : SHRANK_HUE;
    tile.style.setProperty("--hue", mode === "changes" ? signHue : ownHue);
    if (isOpen) {
      tile.append(element("span", "", `${node.label}  ${amount(node, mode)}`));
      const inside = { x: 3, y: HEADER, width: width - 5, height: height - HEADER - 2 };
      const fillsMost = hue === null && node.weight > 0.6 * group.weight; // one colour would tell nothing
      drawTiles(tile, node, inside, mode, tile.route, fillsMost ? null : ownHue);
    } else if (width > 44 && height > 18) {
      tile.append(element("span", "", node.label));
      if (height > 34) tile.append(element("span", "", amount(node, mode)));
    }
    parent.append(tile);
  });
}
