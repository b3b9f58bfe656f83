// Draws the workspace: its slots one above another, and the buffers that take turns in each.

/** The most bytes that are alive during one kernel. */
function peakBytes(slots, kernels) {
  const alive = Array.from({ length: kernels }, () => 0);
  for (const { tenants } of slots) {
    // A kernel that works in place has two buffers in one slot.
    const own = Array.from({ length: kernels }, () => 0);
    for (const { start, end, bytes } of tenants) {
      for (let at = start; at < end; at++) own[at] = Math.max(own[at], bytes ?? 0);
    }
    own.forEach((bytes, at) => (alive[at] += bytes));
  }
  return greatest(alive);
}

/** Returns the function that shows a kernel as selected. */
function drawWorkspace(report, select) {
  const { slots, kernels, workspace } = report;
  const scratch = workspace.each ? ` Each thread also has ${size(workspace.each)} of scratch.` : '';
  if (slots.length === 0) {
    add('workspace', quiet(`No tensor waits in the workspace between kernels.${scratch}`));
    return () => {};
  }
  const rooms = slots.map(slot => greatest(slot.tenants.map(tenant => tenant.bytes))), total = sum(rooms) || 1;
  const buffers = sum(slots.map(slot => slot.tenants.length));
  add('workspace', quiet(
    `${counted(buffers, 'buffer')} in ${counted(slots.length, 'slot')}, with at most `,
    `${size(peakBytes(slots, kernels.length))} alive at once.${scratch} Kernels run from left to right. `,
    'A buffer has the colour of the kernel that it starts with, and its height is its size.',
    workspace.grows && ' Data decides the size of the pale ones, which come from an arena behind the rest.'));
  const view = html('div', { class: 'panel scroll' });
  add('workspace', view);

  const [labels, axis, gap, least] = [116, 24, 3, slots.length > 24 ? 6 : 14];
  const step = Math.max(2, (view.clientWidth - labels - 32) / kernels.length), span = step * kernels.length;
  const x = position => labels + position * step;
  let y = axis;
  const lanes = slots.map((slot, number) => {
    const [top, height] = [y, Math.max(least, (Math.min(300, 90 * slots.length) * rooms[number]) / total)];
    y += height + gap;
    const tenants = slot.tenants.map(({ type, bytes, start, end }) => {
      const own = bytes == null ? height : Math.max(3, (height * bytes) / (rooms[number] || 1));
      const first = Math.min(start, kernels.length - 1), width = Math.max(1, (end - start) * step);
      return svg('rect', {
        class: `bar ${kernels[first].family}${bytes == null ? ' unknown' : ''}`, click: () => select(first),
        x: x(start), y: top + height - own, width, height: own, rx: 1,
      }, svg('title', {}, `${type}, ${bytes == null ? 'sized by data' : size(bytes)}, kernels #${start} to #${end - 1}`));
    });
    const label = `slot ${number}: ${slot.grows ? 'grows' : size(rooms[number])}`;
    return svg('g', { class: step > 4 ? 'outlined' : '' },
      svg('rect', { class: 'lane', x: labels, y: top, width: span, height }, svg('title', {}, label)),
      height >= 12 && svg('text', { class: 'small', x: 10, y: top + height / 2 + 4 }, label), tenants);
  });
  const every = [1, 2, 5, 10, 20, 50].find(count => count * step >= 44);
  const ticks = kernels.filter(({ position }) => position % every === 0).map(({ position }) =>
    svg('text', { class: 'small', x: x(position + 0.5), y: 16, 'text-anchor': 'middle' }, `#${position}`));
  const cursor = svg('rect', { class: 'ring', y: axis - 2, height: y - axis + 1 });
  view.append(svg('svg', { width: labels + span + 14, height: y + 8, role: 'img', 'aria-label': 'The workspace plan' },
    ticks, lanes, cursor));
  return (position, reveal) => {
    fill(cursor, { x: x(position) - 1, width: step + 1 }, []);
    if (reveal) view.scrollLeft = x(position) - view.clientWidth / 2;
  };
}
