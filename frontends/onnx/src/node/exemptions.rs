//! The attributes that an operator need not read.

/// The attributes that some operators of one domain may leave unread. Names are separated by spaces.
struct Exemption {
    domain: &'static str,
    operators: &'static str,
    attributes: &'static str,
}

const fn onnx(operators: &'static str, attributes: &'static str) -> Exemption {
    Exemption { domain: "", operators, attributes }
}

const fn ml(operators: &'static str, attributes: &'static str) -> Exemption {
    Exemption { domain: "ai.onnx.ml", operators, attributes }
}

const fn microsoft(operators: &'static str, attributes: &'static str) -> Exemption {
    Exemption { domain: "com.microsoft", operators, attributes }
}

/// Hints, statistics, and statements of what the node's inputs and outputs show anyway.
const INERT: &[Exemption] = &[
    onnx("Dropout", "is_test ratio"),
    onnx("Gemm", "broadcast"),
    onnx("GroupNormalization Range", "stash_type"),
    onnx("LinearAttention", "chunk_size"),
    onnx("Optional", "type"),
    onnx("SequenceEmpty", "dtype"),
    onnx("TopK", "sorted"),
    ml("LinearClassifier", "multi_class"),
    ml(
        "TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor",
        "nodes_hitrates nodes_hitrates_as_tensor",
    ),
    microsoft("EmbedLayerNormalization QEmbedLayerNormalization", "mask_index_type"),
    microsoft("LinearAttention", "chunk_size"),
    microsoft("MatMulBnb4", "training_mode"),
    microsoft("MRotaryEmbedding", "is_packed_batching"),
    microsoft("RotaryEmbedding", "is_packed_batching scale"),
];

/// Those that matter only to some forms of their operator, and are read for those.
const CONDITIONAL: &[Exemption] = &[
    onnx("Attention", "kv_num_heads q_num_heads qk_matmul_output_mode"),
    onnx("BatchNormalization", "momentum"),
    onnx("Cast CastLike", "round_mode saturate"),
    onnx("DequantizeLinear QuantizeLinear", "axis"),
    onnx("Dropout", "seed"),
    onnx("MaxPool", "storage_order"),
    onnx("Pad", "value"),
    onnx("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax", "noop_with_empty_axes"),
    onnx("ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare", "noop_with_empty_axes"),
    onnx("Resize", "antialias exclude_outside keep_aspect_ratio_policy"),
    onnx("RotaryEmbedding", "num_heads"),
    onnx("SplitToSequence", "keepdims"),
    ml("CategoryMapper LabelEncoder", "default_float default_int64 default_string"),
    ml("SVMClassifier", "kernel_params kernel_type prob_a prob_b support_vectors"),
    ml("SVMRegressor", "kernel_params kernel_type post_transform support_vectors"),
    microsoft("Attention MultiHeadAttention QAttention", "mask_filter_value"),
    microsoft("Attention QAttention", "rotary_embedding_dim"),
    microsoft("DequantizeLinear QuantizeLinear", "axis"),
    microsoft("FusedMatMul TransposeMatMul", "transA transB transBatchA transBatchB"),
    microsoft("GatherBlockQuantized", "bits"),
    microsoft("GroupQueryAttention", "k_norm_epsilon q_norm_epsilon qk_norm_epsilon rotary_interleaved"),
    microsoft("GroupQueryAttention", "k_quant_type kv_cache_bit_width v_quant_type"),
    microsoft("GroupQueryAttention", "qk_output smooth_softmax"),
    microsoft("MRotaryEmbedding RotaryEmbedding", "num_heads"),
    microsoft("QMoE", "fc3_expert_weight_bits"),
];

/// Whether any node may have it: the first opset's hint to work in place, or a name that ONNX keeps for tools.
pub(super) fn is_annotation(attribute: &str) -> bool {
    attribute == "consumed_inputs" || attribute.starts_with("__")
}

pub(super) fn may_go_unread(domain: &str, operator: &str, attribute: &str) -> bool {
    let lists = |names: &str, name: &str| names.split(' ').any(|each| each == name);
    let covers = |exemption: &Exemption| {
        exemption.domain == domain
            && lists(exemption.operators, operator)
            && lists(exemption.attributes, attribute)
    };
    is_annotation(attribute) || INERT.iter().chain(CONDITIONAL).any(covers)
}
