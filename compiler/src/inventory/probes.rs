//! The probe of each operator, in the words that [`super::probe`] reads.

use olc_onnx::OperatorName;

/// What most operators take: the first of these that the importer accepts.
const USUAL: &[&str] = &["T", "T T", "T T T"];

/// Operators, with `ms.` before those of com.microsoft, and the probe that they need instead. An
/// operator that lowers in several ways has a line for each.
#[rustfmt::skip]
const SPECIAL: &[(&str, &str)] = &[
    ("Max Mean Min Sum", "T T"),
    ("BitShift", "T T .direction=LEFT"),
    ("Where", "bool T T"),
    ("Clip", "T T: T:"),
    ("Cast", "T .to=float32"),
    ("CastLike", "T float32"),
    ("BitCast", "T .to=T"),
    ("Constant", ".value=<T=1,1>"),
    ("ConstantOfShape", "int64:2 .value=<T=1>"),
    ("EyeLike Multinomial", "T:8,8"),
    ("OneHot", "int64:8 int64:=4 T:2"),
    ("Range ms.Range", "T: T: T:"),
    ("RandomNormal RandomUniform", ".shape=[8,8] .dtype=T"),
    ("Concat", "T T .axis=1"),
    ("DepthToSpace SpaceToDepth", "T .blocksize=2"),
    ("Expand", "T:1,8 int64=8,8"),
    ("Reshape Unsqueeze", "T int64=-1"),
    ("Tile", "T int64=1,2,1,2"),
    ("CenterCropPad", "T int64=2,4,6,10"),
    ("Pad", "T int64=0,0,1,1,0,0,1,1"),
    ("Slice DynamicSlice", "T int64=1 int64=2"),
    ("Split", "T .num_outputs=2 >2"),
    ("Pack", "T .bits=4"),
    ("Unpack", "T int64:=16 .bits=4"),
    ("Gather", "T int64:4"),
    ("GatherElements", "T int64"),
    ("GatherND ms.GatherND", "T int64:4,1"),
    ("ReverseSequence", "T int64:4"),
    ("Scatter ScatterElements", "T int64 T"),
    ("ScatterND", "T:8,8 int64:4,1 T:4,8"),
    ("TensorScatter", "T T:2,4,1,8 int64:2"),
    ("Compress", "T bool:2 .axis=0"),
    ("TopK", "T:rows,64 int64=4 >2"),
    ("CumProd CumSum", "T int64:=1"),
    ("If", "bool: .then_branch={>T} .else_branch={>T}"),
    ("Loop", "int64: bool: T .body={i,c,x>c,x}"),
    ("Scan", "T .num_scan_inputs=1 .body={x>x}"),
    ("ConcatFromSequence", "sequence .axis=0"),
    ("SequenceAt", "sequence int64:=0"),
    ("SequenceLength", "sequence"),
    ("SequenceConstruct", "T T >sequence"),
    ("SequenceEmpty", ".dtype=T >length"),
    ("SequenceErase", "sequence >sequence"),
    ("SequenceInsert", "sequence T >sequence"),
    ("SequenceMap", "sequence .body={x>x} >sequence"),
    ("SplitToSequence", "T >sequence"),
    ("Gemm MatMul ms.FusedGemm ms.FusedMatMul ms.TransposeMatMul ms.CDist", "T:64,64 T:64,64"),
    ("Einsum", "T:64,64 T:64,64 .equation=ij,jk->ik"),
    ("GroupedMatMul", "T:8,16 T:4,16,16 int64:8,2"),
    ("Conv ConvTranspose ConvInteger ms.FusedConv", "T T:4,4,3,3"),
    ("Conv ms.FusedConv", "T:1,64,34,34 T:64,64,3,3=1,2"),
    ("CausalConvWithState ms.CausalConvWithState", "T:2,4,8 T:4,1,3 >2"),
    ("DeformConv", "T T:4,4,3,3 T:2,18,6,6"),
    ("AveragePool LpPool MaxPool", "T .kernel_shape=[2,2]"),
    ("MaxUnpool", "T int64 .kernel_shape=[2,2] .strides=[2,2]"),
    ("Col2Im", "T:1,4,9 int64=4,4 int64=2,2"),
    ("Resize", "T - float32=1,1,2,2"),
    ("Upsample", "T float32=1,1,2,2"),
    ("AffineGrid", "T:2,2,3 int64=2,4,8,8"),
    ("GridSample ms.GridSample", "T float32:2,8,8,2"),
    ("ms.CropAndResize", "T float32:3,4 int32:3 int32=4,4"),
    ("Crop", "T .border=[1,1,1,1]"),
    ("ms.ExpandDims", "T int32:=1"),
    ("MaxRoiPool", "T T:3,5 .pooled_shape=[2,2]"),
    ("RoiAlign", "T T:3,4 int64:3"),
    ("NonMaxSuppression", "T:1,8,4 T:1,2,8 int64=4"),
    ("BatchNormalization", "T T:4 T:4 T:4 T:4"),
    ("GroupNormalization", "T T:4 T:4 .num_groups=2"),
    ("InstanceNormalization", "T T:4 T:4"),
    ("LayerNormalization RMSNormalization SimplifiedLayerNormalization ms.BiasGelu", "T T:8"),
    ("LRN", "T .size=3"),
    ("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "T:8,8 int64:8"),
    ("RNN", "T:4,2,8 T:1,8,8 T:1,8,8 .hidden_size=8"),
    ("GRU", "T:4,2,8 T:1,24,8 T:1,24,8 .hidden_size=8"),
    ("LSTM", "T:4,2,8 T:1,32,8 T:1,32,8 .hidden_size=8"),
    ("LinearAttention ms.LinearAttention", "T:1,4,16 T:1,4,16 T:1,4,16 .q_num_heads=2 .kv_num_heads=2 .update_rule=linear"),
    ("RotaryEmbedding", "T T:2,8,4 T:2,8,4"),
    ("BlackmanWindow HammingWindow HannWindow", "int64: .output_datatype=T"),
    ("DFT", "T:2,8,1"),
    ("STFT", "T:1,32,1 int64:=4 T:8"),
    ("MelWeightMatrix", "int64:=4 int64:=16 int64: float32: float32: .output_datatype=T"),
    ("TfIdfVectorizer", "T:8 .mode=TF .min_gram_length=1 .max_gram_length=1 .max_skip_count=0 \
        .ngram_counts=[0] .ngram_indexes=[0,1] .pool_int64s=[2,3]"),
    ("RegexFullMatch", "T:8 .pattern=a+"),
    ("StringNormalizer", "T:8 .case_change_action=LOWER .stopwords=[a,b]"),
    ("StringSplit", "T:8 >2"),
    ("ms.Tokenizer", "T:8 .tokenexp=a+ .mark=0 .mincharnum=1 .pad_value=none"),
    ("QuantizeLinear ms.QuantizeLinear", "float32 float32: T:"),
    ("DequantizeLinear ms.DequantizeLinear", "T float32:"),
    ("DequantizePacked", "uint8:18 .shape=[32] .format=gguf:q4_0 .output_dtype=T"),
    ("QLinearConv ms.QLinearConv", "T float32: T: T:4,4,3,3 float32: T: float32: T:"),
    ("QLinearMatMul ms.QLinearAdd ms.QLinearMul", "T float32: T: T float32: T: float32: T:"),
    ("ms.QGemm", "T:8,8 float32: T: T:8,8 float32: T:"),
    ("ms.DynamicQuantizeMatMul", "float32:8,8 T:8,8 float32:"),
    ("ms.MatMulIntegerToFloat", "T:8,8 T:8,8 float32: float32:"),
    ("ms.QLinearGlobalAveragePool ms.QLinearLeakyRelu ms.QLinearReduceMean ms.QLinearSigmoid", "T float32: T: float32: T:"),
    ("ms.QLinearAveragePool", "T float32: T: float32: T: .kernel_shape=[2,2]"),
    ("ms.QLinearSoftmax", "T float32: T: float32: T: .opset=13"),
    ("ms.QLinearConcat", "float32: T: T float32: T: T float32: T: .axis=1"),
    ("ms.QLinearWhere", "bool T float32: T: T float32: T: float32: T:"),
    ("ms.MatMulNBits", "T:4,32 uint8:16,1,16=1 T:16=1 .K=32 .N=16 .bits=4 .block_size=32"),
    ("ms.MatMulBnb4", "T:4,32 uint8:256=1 T:16=1 .K=32 .N=16 .block_size=32 .quant_type=1"),
    ("ms.NhwcMaxPool", "T .kernel_shape=[2,2]"),
    ("ms.DynamicQuantizeLSTM", "float32:4,2,8 T:1,8,32 T:1,8,32 - - - - - float32:1 T:1 float32:1 T:1 .hidden_size=8"),
    ("ms.QAttention", "T:1,8,16 T:16,48 float32:48 float32: float32: .num_heads=2"),
    ("ms.QEmbedLayerNormalization", "int32:1,8 - T:16,8 T:16,8 - T:8 T:8 - float32: float32: - float32: float32: \
        T: T: - T: T:"),
    ("ms.GatherBlockQuantized", "int4:8,32 int64:4 T:8,1 .block_size=32"),
    ("ms.Attention", "T:1,8,16 T:16,48 T:48 .num_heads=2"),
    ("ms.MultiHeadAttention", "T:1,8,16 T:1,8,16 T:1,8,16 .num_heads=2"),
    ("ms.GroupQueryAttention", "T:1,1,32 T:1,1,16 T:1,1,16 T:1,1,8,16 T:1,1,8,16 int32:1 int32: \
        .num_heads=2 .kv_num_heads=1 >3"),
    ("ms.MoE", "T:4,16 T:4,4 T:4,16,16=1 - T:4,16,16=1 .k=2"),
    ("ms.QMoE", "T:4,16 T:4,4 uint8:4,16,8=1 T:4,16=1 - uint8:4,16,8=1 T:4,16=1 .k=2"),
    ("ms.GatedAdd", "T:8,8 T:8,8 T:8,1"),
    ("ms.GatedRMSNorm", "T T:4 T"),
    ("ms.LinearAttentionGate", "T:2,8,4 float32:4 float32:4 T:2,8,4 >2"),
    ("ms.MRotaryEmbedding", "T int64:3,2,8 T:16,4 T:16,4 .mrope_section=[2,1,1]"),
    ("ms.RotaryEmbedding", "T int64:2,8 T:16,4 T:16,4"),
    ("ms.EmbedLayerNormalization", "int32:1,8 - T:16,8 T:16,8 - T:8 T:8"),
    ("ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization", "T:2,8,8 T:2,8,8 T:8"),
    ("ArrayFeatureExtractor", "T:8,8 int64:2"),
    ("FeatureVectorizer", "T:8,2 T:8,2 .inputdimensions=[2,2]"),
    ("Imputer", "T:8,2 .imputed_value_floats=[1.0]"),
    ("Imputer", "T:8,2 .imputed_value_int64s=[1]"),
    ("Normalizer", "T:8,2"),
    ("Scaler", "T:8,2 .offset=[1.0] .scale=[2.0]"),
    ("CategoryMapper", "T:8 .cats_int64s=[1,2] .cats_strings=[a,b]"),
    ("LabelEncoder", "T:8 .keys_tensor=<T=1,2> .values_int64s=[3,4]"),
    ("LabelEncoder", "T:8 .keys_strings=[a,b] .values_int64s=[3,4]"),
    ("OneHotEncoder", "T:8 .cats_int64s=[1,2]"),
    ("OneHotEncoder", "T:8 .cats_strings=[a,b]"),
    ("ZipMap", "T:8,2 .classlabels_int64s=[0,1]"),
    ("LinearClassifier", "T:8,2 .coefficients=[1.0,2,3,4] .intercepts=[0.0,1] .classlabels_ints=[0,1] >2"),
    ("LinearRegressor", "T:8,2 .coefficients=[1.0,2] .intercepts=[1.0]"),
    ("SVMClassifier", "T:8,2 .kernel_type=RBF .kernel_params=[1.0,0,3] .support_vectors=[1.0,2,3,4] \
        .vectors_per_class=[1,1] .coefficients=[1.0,-1] .rho=[0.0] .classlabels_ints=[0,1] >2"),
    ("SVMRegressor", "T:8,2 .kernel_type=RBF .kernel_params=[1.0,0,3] .support_vectors=[1.0,2,3,4] \
        .n_supports=2 .coefficients=[1.0,-1] .rho=[0.0]"),
    ("TreeEnsemble", "T:8,2 .n_targets=1 .tree_roots=[0] .nodes_modes=<uint8=0> .nodes_featureids=[0] \
        .nodes_splits=<T=1> .nodes_truenodeids=[0] .nodes_trueleafs=[1] .nodes_falsenodeids=[1] \
        .nodes_falseleafs=[1] .leaf_targetids=[0,0] .leaf_weights=<T=1,2>"),
    ("TreeEnsembleClassifier", "T:8,2 .nodes_treeids=[0,0,0] .nodes_nodeids=[0,1,2] \
        .nodes_modes=[BRANCH_LEQ,LEAF,LEAF] .nodes_featureids=[0,0,0] .nodes_values=[1.0,0,0] \
        .nodes_truenodeids=[1,0,0] .nodes_falsenodeids=[2,0,0] .classlabels_int64s=[0,1] \
        .class_treeids=[0,0] .class_nodeids=[1,2] .class_ids=[0,1] .class_weights=[1.0,1]"),
    ("TreeEnsembleRegressor", "T:8,2 .nodes_treeids=[0,0,0] .nodes_nodeids=[0,1,2] \
        .nodes_modes=[BRANCH_LEQ,LEAF,LEAF] .nodes_featureids=[0,0,0] .nodes_values=[1.0,0,0] \
        .nodes_truenodeids=[1,0,0] .nodes_falsenodeids=[2,0,0] .n_targets=1 \
        .target_treeids=[0,0] .target_nodeids=[1,2] .target_ids=[0,0] .target_weights=[1.0,2]"),
];

/// An operator's probes. Each is a list of texts, of which the first that imports counts.
pub fn of(OperatorName { domain, operator }: OperatorName) -> Vec<&'static [&'static str]> {
    let name = if domain == "com.microsoft" { format!("ms.{operator}") } else { operator.into() };
    let own = SPECIAL.iter().filter(|(names, _)| names.split(' ').any(|each| each == name));
    let own: Vec<_> = own.map(|(_, text)| std::slice::from_ref(text)).collect();
    if own.is_empty() { vec![USUAL] } else { own }
}

#[test]
fn every_special_probe_is_of_an_operator() {
    let operators = olc_onnx::operator_names();
    for name in SPECIAL.iter().flat_map(|(names, _)| names.split(' ')) {
        let microsoft = name.starts_with("ms.");
        let bare = name.trim_start_matches("ms.");
        let is_it = |&OperatorName { domain, operator }: &OperatorName| {
            operator == bare && microsoft == (domain == "com.microsoft")
        };
        assert!(operators.iter().any(is_it), "{name}");
    }
}
