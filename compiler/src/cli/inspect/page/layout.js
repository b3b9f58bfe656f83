// Places the graph's boxes in rows, each below all that feeds it. The readers of one box share a
// trunk, which has a point in each row that it passes, so the work grows with rows times trunks.

const BOX = { width: 196, height: 44, gap: 16, trunkGap: 12, rowGap: 26, perRow: 4, bandGap: 22 };

/** All that `steps` read, at any depth. */
const originsOf = steps =>
  steps.flatMap(({ from = [], body = [], branches = [] }) => [...from, ...originsOf([...body, ...branches.flat()])]);

/** Gives each step a row. The body of an If or a Loop is a band of rows that hold nothing else. */
function assignRows(report) {
  const boxes = new Map(), bands = [], carried = [], filled = new Map();
  const read = new Set(originsOf(report.flow));
  let floor = 0, deepest = -1;
  const isFull = row => filled.get(row) >= BOX.perRow;
  const put = (box, row) => {
    filled.set(row, (filled.get(row) ?? 0) + 1);
    boxes.set(box.id, Object.assign(box, { row }));
  };

  function place(box) {
    const above = box.from.filter(id => boxes.has(id)).map(id => boxes.get(id).row + 1);
    // A step stays near those that run before it, however early its operands are ready. One that only
    // writes an output does not, or each cache that is copied out at the end would need a trunk.
    const near = above.length === 0 ? deepest : read.has(box.id) ? deepest - 3 : 0;
    let row = greatest([floor, near, ...above]);
    while (isFull(row)) row++;
    put(box, row);
    deepest = Math.max(deepest, row);
  }
  function band(label, steps, depth) {
    const entry = { label, depth, first: (floor = deepest + 1), isEmpty: steps.length === 0 };
    bands.push(entry);
    visit(steps, depth + 1);
    entry.last = deepest = Math.max(deepest, entry.first);
    floor = deepest + 1;
  }
  function visit(steps, depth) {
    for (const { kernel, size: symbol, branches, body, from, carried: pairs } of steps) {
      if (body) {
        band('Loop', body, depth);
        carried.push(...pairs);
      } else if (branches) {
        floor = deepest + 1;
        place({ id: `step-${boxes.size}`, role: 'control', label: 'If', from });
        branches.forEach((branch, side) => band(side ? 'else' : 'then', branch, depth));
      } else if (symbol != null) {
        place({ id: `step-${boxes.size}`, role: 'control', label: `size ${symbol}`, from });
      } else {
        place({ id: `kernel-${kernel}`, role: 'kernel', kernel: report.kernels[kernel], from });
      }
    }
  }
  visit(report.flow, 0);

  // Inputs and outputs lie next to the steps that use them, outside any band.
  const free = (row, direction) => {
    while (isFull(row) || bands.some(({ first, last }) => first <= row && row <= last)) row += direction;
    return row;
  };
  const firstUse = new Map();
  for (const { from, row } of boxes.values()) {
    from.forEach(id => firstUse.set(id, Math.min(row, firstUse.get(id) ?? row)));
  }
  report.inputs.forEach((port, position) => {
    const id = `input-${position}`;
    put({ id, role: 'port', port, from: [] }, free((firstUse.get(id) ?? 0) - 1, -1));
  });
  report.outputs.forEach((port, position) => {
    const below = greatest(port.from.map(id => boxes.get(id).row + 1));
    put({ id: `output-${position}`, role: 'port', port, from: port.from }, free(below, 1));
  });

  const top = -greatest([...filled.keys()].map(row => -row));
  boxes.forEach(box => (box.row -= top));
  bands.forEach(entry => Object.assign(entry, { first: entry.first - top, last: entry.last - top }));
  return { boxes, bands, carried };
}

/** The point of `box`, or of its trunk, in a row. */
const pointOf = (box, row) => (row === box.row ? box : box.trunk[row - box.row - 1]);

/** Moves the items of a row as little as their weights allow from where they want to be, keeping them apart. */
function spread(items) {
  items.sort((a, b) => a.wanted - b.wanted);
  const runs = [];
  let offset = 0;
  items.forEach((item, position) => {
    const before = items[position - 1];
    if (before) offset += (before.room + item.room) / 2;
    item.offset = offset;
    let run = { start: position, weight: item.weight, moment: item.weight * (item.wanted - offset) };
    while (runs.length && runs.at(-1).moment / runs.at(-1).weight > run.moment / run.weight) {
      const last = runs.pop();
      run = { start: last.start, weight: last.weight + run.weight, moment: last.moment + run.moment };
    }
    runs.push(run);
  });
  runs.forEach(({ start, weight, moment }, position) => {
    items.slice(start, runs[position + 1]?.start).forEach(item => (item.x = moment / weight + item.offset));
  });
}

/** Gives each box and each point of a trunk its `x`, with the steps of each row around 0. */
function assignColumns(boxes, rows) {
  const mean = numbers => (numbers.length ? sum(numbers) / numbers.length : 0);
  for (let pass = 0; pass < 3; pass++) {
    // A trunk runs straight down, as far out as any row has pushed it.
    for (const box of boxes.values()) {
      const places = box.trunk.map(point => point.x ?? 0);
      box.lane = pass && places.length ? places.reduce((a, b) => (Math.abs(b) > Math.abs(a) ? b : a)) : null;
    }
    rows.forEach((items, row) => {
      for (const item of items) {
        if (item.owner) {
          item.wanted = item.owner.lane ?? pointOf(item.owner, row - 1).x + 0.1;
        } else if (item.from.length) {
          const near = item.from.map(id => boxes.get(id)).filter(source => source.row === row - 1);
          const sources = near.length ? near : item.from.map(id => boxes.get(id));
          item.wanted = mean(sources.map(source => pointOf(source, row - 1).x));
        } else {
          item.wanted = item.lane ?? mean(item.readers.map(reader => reader.x ?? 0)) - 0.1;
        }
      }
      const steps = items.filter(item => item.role && item.role !== 'port');
      const middle = mean(steps.map(step => step.wanted));
      steps.forEach(step => (step.wanted -= middle));
      spread(items);
    });
  }
}

function layOut(report) {
  const { boxes, bands, carried } = assignRows(report);
  const count = greatest([...[...boxes.values()].map(box => box.row), ...bands.map(band => band.last)]) + 1;
  const rows = Array.from({ length: count }, () => []);
  for (const box of boxes.values()) {
    const weight = box.role === 'port' ? 100 : 10000;
    rows[box.row].push(Object.assign(box, { readers: [], trunk: [], room: BOX.width + BOX.gap, weight }));
  }
  boxes.forEach(box => box.from.forEach(id => boxes.get(id).readers.push(box)));
  for (const box of boxes.values()) {
    const end = greatest(box.readers.map(reader => reader.row));
    for (let row = box.row + 1; row < end; row++) {
      box.trunk.push({ owner: box, room: BOX.trunkGap, weight: 1 });
      rows[row].push(box.trunk.at(-1));
    }
  }
  assignColumns(boxes, rows);

  // Bands are listed with each before those inside it.
  let y = BOX.rowGap;
  rows.forEach((items, row) => {
    for (const band of bands.filter(band => band.first === row)) {
      band.top = y - BOX.rowGap / 2;
      y += BOX.bandGap / 2;
    }
    items.forEach(item => (item.y = y));
    y += BOX.height + BOX.rowGap;
    for (const band of bands.filter(band => band.last === row).reverse()) {
      band.bottom = y - BOX.rowGap / 2;
      y += BOX.bandGap / 2;
    }
  });
  const margin = BOX.gap + (bands.length ? 64 + 12 * greatest(bands.map(band => band.depth)) : 0);
  const reach = side => greatest(rows.flat().map(item => side * item.x + item.room / 2)) + margin;
  return { boxes, bands, carried, left: -reach(-1), right: reach(1), height: y };
}
