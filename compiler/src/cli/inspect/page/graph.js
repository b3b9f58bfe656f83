// Draws the fused graph.

/** The curve from the foot of one point to the head of another in the next row. */
function hop(from, to, shift = 0) {
  const [start, x] = [from.y + BOX.height, to.x + shift], middle = (start + to.y) / 2;
  return `M${from.x} ${start}C${from.x} ${middle} ${x} ${middle} ${x} ${to.y}`;
}

/** The trunk of `box`, down to the row above `row`. */
function trunkPath(box, row) {
  const points = box.trunk.slice(0, row - box.row - 1);
  return points.map((point, at) => `${hop(points[at - 1] ?? box, point)}v${BOX.height}`).join('');
}

/** The point that an edge leaves in the row above its reader, and how far to that side it lands. */
function approach(source, reader) {
  const from = pointOf(source, reader.row - 1), most = BOX.width / 2 - 24;
  return [from, Math.max(-most, Math.min(most, (from.x - reader.x) / 4))];
}

/** The last stretch of an edge, with its arrow. */
function arrivalPath(source, reader) {
  const [from, shift] = approach(source, reader);
  return `${hop(from, reader, shift)}m-3.5 -5l3.5 5l3.5 -5`;
}

/** The edge that takes a result back up, to the next iteration of a loop. */
function carriedPath(from, to) {
  const [start, end] = [from, to].map(box => box.x + BOX.width / 2), out = Math.max(start, end) + 44;
  const [low, high] = [from.y + BOX.height * 0.7, to.y + BOX.height * 0.3];
  return `M${start} ${low}C${out} ${low} ${out} ${high} ${end} ${high}`;
}

const ruler = document.createElement('canvas').getContext('2d');
const FONTS = { strong: '600 12px system-ui, sans-serif', small: '10.5px system-ui, sans-serif' };

/** A line of a box, cut to `room` pixels. */
function boxText(text, style, room, attributes) {
  ruler.font = FONTS[style];
  let length = 48;
  while (length > 2 && ruler.measureText(clipped(text, length)).width > room) length -= 2;
  return svg('text', { class: style, ...attributes }, clipped(text, length));
}

function drawBox(box, select) {
  const { kernel, port, role } = box, { width, height } = BOX;
  const transform = `translate(${box.x - width / 2} ${box.y})`;
  if (!kernel) {
    const line = (text, style, y) => boxText(text, style, width - 30, { x: width / 2, y, 'text-anchor': 'middle' });
    return svg('g', { class: role, transform }, port && svg('title', {}, `${port.name}: ${port.type}`),
      svg('rect', { class: 'frame', width, height, rx: height / 2 }),
      port ? [line(port.name, 'strong', 19), line(port.type, 'small', 34)] : line(box.label, 'strong', 26));
  }
  const time = kernel.isIdle ? 'not run' : kernel.ms != null && duration(kernel.ms);
  const stages = kernel.kind.split('+').length, isWinograd = kernel.algorithm?.startsWith('winograd');
  const kind = isWinograd ? kernel.algorithm : stages > 1 ? `${stages} stages` : kernel.kind;
  return svg('g', { class: `kernel ${kernel.family}`, transform, click: () => select(kernel.position) },
    svg('title', {}, kernel.name),
    svg('rect', { class: 'frame', width, height, rx: 5 }),
    svg('rect', { class: 'bar', x: 1, y: height - 5, width: (width - 2) * kernel.heat, height: 4, rx: 2 }),
    boxText(kernel.label, 'strong', width - 18, { x: 9, y: 18 }),
    svg('text', { class: 'small', x: 9, y: 33 }, `#${kernel.position} · ${kind}`),
    time && svg('text', { class: 'small', x: width - 9, y: 33, 'text-anchor': 'end' }, time));
}

/** Returns the function that shows a kernel as selected. */
function drawGraph(report, select) {
  const { boxes, bands, carried, left, right, height } = layOut(report);
  const all = [...boxes.values()], width = right - left;
  const bandShapes = bands.map(({ label, depth, top, bottom, isEmpty }) => {
    const inset = 6 + 12 * depth;
    return svg('g', { class: 'band' },
      svg('rect', { x: left + inset, y: top, width: width - 2 * inset, height: bottom - top, rx: 8 }),
      svg('text', { x: left + inset + 8, y: top + 15, class: 'strong' }, label, isEmpty && ': no kernels'));
  });
  const edges = all.map(box => {
    const arrivals = box.readers.map(reader => arrivalPath(box, reader));
    return svg('path', { class: 'edge', d: trunkPath(box, Infinity) + arrivals.join('') });
  });
  const marks = report.missed_fusions.flatMap(({ from, to, explanation }) => {
    const [source, reader] = [from, to].map(position => boxes.get(`kernel-${position}`));
    if (!source.readers.includes(reader)) return [];
    const [point, shift] = approach(source, reader);
    const middle = { cx: (point.x + reader.x + shift) / 2, cy: (point.y + BOX.height + reader.y) / 2 };
    return svg('circle', { class: 'mark', r: 3.5, ...middle }, svg('title', {}, `Not fused, because ${explanation}`));
  });
  const loops = carried.map(pair => pair.map(position => boxes.get(`kernel-${position}`)))
    .map(([from, to]) => svg('path', { class: 'edge carried', d: carriedPath(from, to) }));
  const lit = svg('path', { class: 'edge lit' }), ring = svg('rect', { class: 'ring', rx: 7 });
  const picture = svg('svg', { viewBox: `${left} 0 ${width} ${height}`, role: 'img', 'aria-label': 'The fused graph' },
    bandShapes, edges, loops, lit, marks, all.map(box => drawBox(box, select)), ring);
  const view = html('div', { class: 'panel scroll graph', tabindex: 0 }, picture);

  let scale = 1;
  const centre = (x, y) => view.scrollTo((x - left) * scale - view.clientWidth / 2, y * scale - view.clientHeight / 2);
  function zoom(factor) {
    const y = (view.scrollTop + view.clientHeight / 2) / scale;
    scale = Math.max(0.1, Math.min(1.6, scale * factor));
    fill(picture, { width: width * scale, height: height * scale }, []);
    centre(0, y);
  }
  const key = (style, text) => html('span', { class: 'key' }, html('i', { class: `sign ${style}` }), text);
  add('graph',
    html('div', { class: 'toolbar' },
      html('span', { class: 'quiet grow' }, `Each box is a kernel, and its bar is its ${report.costName}.`),
      marks.length > 0 && key('missed', 'missed fusion'), loops.length > 0 && key('carried', 'next iteration'),
      html('button', { click: () => zoom(0.8), 'aria-label': 'Zoom out' }, '−'),
      html('button', { click: () => zoom(1.25), 'aria-label': 'Zoom in' }, '+')),
    view);
  zoom(Math.max(0.8, Math.min(1, (view.clientWidth - 20) / width)));
  centre(0, 0);

  return (position, reveal) => {
    const box = boxes.get(`kernel-${position}`);
    const route = (source, reader) => trunkPath(source, reader.row) + arrivalPath(source, reader);
    const routes = [...box.from.map(id => route(boxes.get(id), box)), ...box.readers.map(reader => route(box, reader))];
    lit.setAttribute('d', routes.join(''));
    fill(ring, { x: box.x - BOX.width / 2 - 2, y: box.y - 2, width: BOX.width + 4, height: BOX.height + 4 }, []);
    const y = box.y * scale - view.scrollTop;
    if (reveal && (y < 0 || y + BOX.height * scale > view.clientHeight)) centre(box.x, box.y);
  };
}
