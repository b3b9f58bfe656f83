//! Every operation against its exact result, with every type and border. The cases are the front end's own.

use olc::{CompileOptions, ElementType, LoadOptions, Model, SessionOptions, Stage, Tensor};
use olc_onnx::ElemType;

use crate::cases::{self, Feed, Run, colour, filters, formulas, geometry, resizes, tone};
use crate::families;
use crate::folder::Folder;

/// The words of the failures that the verifier adds for what it cannot prove, of a graph and of a plan.
const UNPROVED: [&str; 2] = ["fails the check that", "the compiled code is wrong"];

fn to_public(tensor: &olc_ir::Tensor) -> Tensor {
    let dtype = ElementType::from_code(ElemType::from(tensor.dtype).code()).unwrap();
    Tensor::from_bytes(dtype, &tensor.shape, &tensor.bytes).unwrap()
}

fn to_internal(tensor: &Tensor) -> olc_ir::Tensor {
    let dtype = ElemType::from_code(tensor.dtype().code()).unwrap().storage();
    olc_ir::Tensor { dtype, shape: tensor.shape().into(), bytes: tensor.bytes().to_vec().into() }
}

fn load(text: &str, pins: &[(&str, usize)], cpu: &str) -> olc::Result<Run> {
    let folder = Folder::with(&[]);
    folder.write("p.toml", text);
    let options = pins.iter().fold(LoadOptions::new(), |options, &(name, size)| options.dim(name, size));
    let compiled =
        Model::load_with(folder.path("p.toml"), &options)?.compile(&CompileOptions::new().cpu(cpu))?;
    if let Some(check) =
        compiled.emit(Stage::Plan)?.lines().find(|line| UNPROVED.iter().any(|words| line.contains(words)))
    {
        return Err(olc::Error::Run(format!("a check is left to the run: {check}")));
    }
    let names: Vec<String> = compiled.inputs().iter().map(|port| port.name.clone()).collect();
    let mut session = compiled.session(&SessionOptions::new())?;
    Ok(Box::new(move |feed: &Feed| {
        let given = |name: &String| to_public(&feed.iter().find(|(own, _)| own == name).unwrap().1);
        let outputs =
            session.run(&names.iter().map(given).collect::<Vec<_>>()).map_err(|error| error.to_string())?;
        Ok(outputs.iter().map(to_internal).collect())
    }))
}

/// Each case is compiled once: pinned or open, and for one of the CPUs that can run here.
fn check(family: fn(&mut cases::draw::Draw) -> cases::Case, count: u64) {
    let cpus = olc_tests::cpus();
    cases::report(cases::numbers(count).filter_map(|number| {
        let mut rng = fastrand::Rng::with_seed(!number);
        let cpu = cpus[rng.usize(..cpus.len())];
        let load =
            |text: &str, pins: &[(&str, usize)]| load(text, pins, cpu).map_err(|error| error.to_string());
        cases::check(family, number, rng.bool(), &load).err().map(|fault| format!("on {cpu}, {fault}"))
    }));
}

macro_rules! compiled {
    ($($name:ident: $family:path, $count:expr;)*) => {$(
        #[test]
        fn $name() {
            check($family, $count);
        }
    )*};
}

families!(compiled);
