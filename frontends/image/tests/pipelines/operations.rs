//! Every operation against its exact result, pinned and open.

use olc_onnx::ImportOptions;

use crate::cases::{self, Feed, Run, colour, filters, formulas, geometry, resizes, tone};
use crate::{families, import_with, run};

/// How many times as many cases as bring all types and borders together.
const ROUNDS: u64 = 3;

fn load(text: &str, pins: &[(&str, usize)]) -> Result<Run, String> {
    let dims = pins.iter().map(|&(name, size)| (name.into(), size)).collect();
    let imported =
        import_with(text, &ImportOptions { dims, ..Default::default() }).map_err(|error| error.message)?;
    Ok(Box::new(move |feed: &Feed| {
        let given = |name: &String| feed.iter().find(|(own, _)| own == name).unwrap().1.clone();
        run(&imported, &imported.graph.inputs.iter().map(|port| given(&port.name)).collect::<Vec<_>>())
    }))
}

macro_rules! interpreted {
    ($($name:ident: $family:path, $count:expr;)*) => {$(
        #[test]
        fn $name() {
            let both = cases::numbers($count * ROUNDS).flat_map(|number| [(number, false), (number, true)]);
            cases::report(both.filter_map(|(number, is_pinned)| cases::check($family, number, is_pinned, &load).err()));
        }
    )*};
}

families!(interpreted);
