// GEMMs whose RHS is computed at run time: MatMul and Attention.

#include "backends/cpu/kernels/elementwise.h"
#include "backends/cpu/kernels/rowwise.h"
#include "backends/cpu/lower.h"
#include "backends/cpu/steps/gemm.h"
#include "base/shape.h"

namespace catamount::cpu {
namespace {

/// The LHS rows that are multiplied together.
constexpr int64_t kBlockRows = 64;

/// Returns `view`, or a copy of it if its last axis is not contiguous.
View MakeRowsContiguous(const View& view, Planner& planner) {
  return view.strides.back() == 1 || view.shape.back() == 1 ? view : planner.MakeCopy(view);
}

/// A view as a batch of matrices, which are its last two axes.
class MatrixBatch {
 public:
  explicit MatrixBatch(View view) : view_(std::move(view)) {}

  int64_t count() const { return CountElements(view_.shape) / (rows() * columns()); }
  int64_t rows() const { return view_.shape[view_.rank() - 2]; }
  int64_t columns() const { return view_.shape.back(); }
  int64_t row_stride() const { return view_.strides[view_.rank() - 2]; }
  int64_t column_stride() const { return view_.strides.back(); }
  BufferId buffer() const { return view_.buffer; }

  float* GetRow(const Frame& frame, int64_t matrix, int64_t row = 0) const {
    const int64_t offset = view_.GetOffset(matrix, view_.rank() - 2) + row * row_stride();
    return frame.GetPointer(view_.buffer, offset);
  }

 private:
  View view_;
};

/// A GEMM whose RHS is packed into scratch memory at run time.
class DynamicGemm {
 public:
  /// Each matrix of `rhs` is multiplied by `rows` LHS rows.
  DynamicGemm(MatrixBatch rhs, int64_t rows, op::Precision precision, const Planner& planner,
              StepInfo& info)
      : rhs_(std::move(rhs)),
        gemm_({.rows = rows,
               .segments = 1,
               .depth = rhs_.rows(),
               .columns = rhs_.columns(),
               .operands = precision == op::Precision::kHalf ? OperandType::kScaledInt16
                                                             : OperandType::kFloat32,
               .packs_rhs = true,
               .is_exact = precision == op::Precision::kExact},
              planner.microkernels()),
        packed_offset_(info.scratch.Allocate(gemm_.rhs_layout().size())),
        scratch_offset_(info.scratch.Allocate(gemm_.rhs_layout().GetScratchSize())) {
    gemm_.Reserve(kBlockRows, info.rows / rows, info);
    info.columns = info.preferred_columns = 1;
    info.weight_bytes = 0;
    info.reads.emplace_back(rhs_.buffer());
    info.multiply_adds += info.rows * rhs_.rows() * rhs_.columns();
  }

  std::string GetLabel() const { return gemm_.microkernel().GetLabel(); }

  void PackRhs(int64_t matrix, const Frame& frame) const {
    gemm_.rhs_layout().Pack({rhs_.GetRow(frame, matrix), rhs_.row_stride(), rhs_.column_stride()},
                            nullptr, {}, frame.GetScratch(packed_offset_),
                            frame.GetScratch(scratch_offset_));
  }

  /// Multiplies up to kBlockRows rows by the matrix that was packed last.
  void Multiply(const float* lhs, int64_t lhs_stride, int64_t rows, float* out, int64_t out_stride,
                const Frame& frame) const {
    const float* packed = frame.GetScratch(packed_offset_);
    FillRowPointers(gemm_.GetRowPointers(frame, 0), lhs, lhs_stride, rows);
    for (int64_t slice = 0; slice < gemm_.slice_count(); ++slice) {
      gemm_.PackLhs(packed, slice, rows, frame);
      for (int64_t panel = 0; panel < gemm_.rhs_layout().panel_count(); ++panel) {
        const Range columns = gemm_.rhs_layout().GetColumns(panel);
        GemmArgs args{.rows = rows, .columns = columns.size()};
        args.epilogue.out = {out + columns.begin, out_stride};
        if (slice > 0) args.epilogue.AccumulateIntoOutput();
        gemm_.Run(args, packed, panel, slice, frame);
      }
    }
  }

 private:
  MatrixBatch rhs_;
  Gemm gemm_;
  int64_t packed_offset_;
  int64_t scratch_offset_;
};

/// Iteration space: the rows of all matrices of `out`, each computed from the same row of `lhs`.
class BatchedStep : public Step {
 protected:
  BatchedStep(MatrixBatch lhs, MatrixBatch out) : lhs_(std::move(lhs)), out_(std::move(out)) {
    info.rows = out_.count() * out_.rows();
    info.min_rows = std::min(out_.rows(), 2 * kBlockRows);  // Each task packs the RHS again.
    info.reads = {lhs_.buffer()};
    info.writes = out_.buffer();
  }

  MatrixBatch lhs_;
  MatrixBatch out_;
};

class MatMulStep final : public BatchedStep {
 public:
  MatMulStep(op::Precision precision, MatrixBatch lhs, MatrixBatch rhs, MatrixBatch out,
             const Planner& planner)
      : BatchedStep(std::move(lhs), std::move(out)),
        gemm_(std::move(rhs), out_.rows(), precision, planner, info) {
    info.kernel = gemm_.GetLabel() + "matmul";
  }

  void Compute(Range rows, Range /*columns*/, const Frame& frame) const override {
    rows.ForEachLine(out_.rows(), [&](int64_t matrix, Range matrix_rows) {
      gemm_.PackRhs(matrix, frame);
      matrix_rows.ForEachChunk(kBlockRows, [&](Range block) {
        gemm_.Multiply(lhs_.GetRow(frame, matrix, block.begin), lhs_.row_stride(), block.size(),
                       out_.GetRow(frame, matrix, block.begin), out_.row_stride(), frame);
      });
    });
  }

 private:
  DynamicGemm gemm_;
};

/// Runs both GEMMs on one block of queries at a time, so that the scores stay in the cache.
class AttentionStep final : public BatchedStep {
 public:
  AttentionStep(const op::Attention& attention, const View& queries, const View& transposed_keys,
                const View& values, std::optional<MatrixBatch> bias, const View& out,
                const Planner& planner)
      : BatchedStep(MatrixBatch(queries), MatrixBatch(out)),
        isa_(planner.isa()),
        scale_(attention.scale),
        keys_(MatrixBatch(transposed_keys), out_.rows(), attention.precision, planner, info),
        values_(MatrixBatch(values), out_.rows(), attention.precision, planner, info),
        bias_(std::move(bias)),
        key_count_(transposed_keys.shape.back()),
        stride_(RoundUp(key_count_, planner.lanes())),
        scores_offset_(info.scratch.Allocate(kBlockRows * stride_)),
        factors_offset_(info.scratch.Allocate(kBlockRows + planner.lanes())) {
    info.kernel = keys_.GetLabel() + "attention";
    if (bias_) info.reads.emplace_back(bias_->buffer());
  }

  void Compute(Range rows, Range /*columns*/, const Frame& frame) const override {
    rows.ForEachLine(out_.rows(), [&](int64_t head, Range queries) {
      keys_.PackRhs(head, frame);
      values_.PackRhs(head, frame);
      queries.ForEachChunk(kBlockRows, [&](Range block) { ComputeBlock(head, block, frame); });
    });
  }

 private:
  void ComputeBlock(int64_t head, Range block, const Frame& frame) const {
    float* scores = frame.GetScratch(scores_offset_);
    float* factors = frame.GetScratch(factors_offset_);
    const int64_t rows = block.size();
    keys_.Multiply(lhs_.GetRow(frame, head, block.begin), lhs_.row_stride(), rows, scores, stride_,
                   frame);
    if (bias_) {
      const ElementwiseOperand bias{bias_->GetRow(frame, head, block.begin), bias_->row_stride(),
                                    bias_->column_stride() == 0};
      const std::array<ElementwiseOperand, 3> operands{
          {{scores, stride_}, {&scale_, 0, true}, bias}};
      kElementwise[isa_](MulAdd{}, {operands, scores, stride_, rows, key_count_});
    }
    kUnscaledSoftmax[isa_]({scores, stride_, scores, stride_, rows, key_count_}, bias_ ? 1 : scale_,
                           factors);
    // There are usually fewer outputs than scores, so the softmax is normalized on the outputs.
    float* out = out_.GetRow(frame, head, block.begin);
    values_.Multiply(scores, stride_, rows, out, out_.row_stride(), frame);
    const std::array<ElementwiseOperand, 3> operands{
        {{out, out_.row_stride()}, {factors, 1, true}}};
    kElementwise[isa_](op::Binary{op::Binary::Kind::kMul},
                       {operands, out, out_.row_stride(), rows, out_.columns()});
  }

  Isa isa_;
  float scale_;
  DynamicGemm keys_;
  DynamicGemm values_;
  std::optional<MatrixBatch> bias_;
  int64_t key_count_;
  int64_t stride_;  ///< Of the scores.
  int64_t scores_offset_;
  int64_t factors_offset_;
};

/// Returns `view` with its batch axes broadcast to those of `shape`.
MatrixBatch BroadcastBatch(const View& view, Shape shape) {
  std::copy(view.shape.end() - 2, view.shape.end(), shape.end() - 2);
  return MatrixBatch(view.BroadcastTo(shape));
}

}  // namespace

void Lower(const op::MatMul& /*matmul*/, const FusionRegion& region, Planner& planner) {
  const View lhs = MakeRowsContiguous(planner.GetView(region.producer->input(0)), planner);
  const View rhs = planner.GetView(region.producer->input(1));
  const View out = planner.AllocateMatrix(region.result(), lhs.rank() - 1);
  const op::Precision precision = planner.IsRoundingSensitive(region.result())
                                      ? op::Precision::kExact
                                      : op::Precision::kFloat32;
  planner.Emit(std::make_unique<MatMulStep>(precision, BroadcastBatch(lhs, out.shape),
                                            BroadcastBatch(rhs, out.shape), MatrixBatch(out),
                                            planner));
}

void Lower(const op::Attention& attention, const FusionRegion& region, Planner& planner) {
  const Node& node = *region.producer;
  const int rank = region.result().rank();
  const View queries = MakeRowsContiguous(planner.GetView(node.input(0)), planner);
  // Equalization reads the RHS along an axis of stride 1.
  const auto get_rhs = [&](Value value) {
    const View view = planner.GetView(value);
    const bool is_readable = attention.precision != op::Precision::kHalf ||
                             view.strides[rank - 1] == 1 || view.strides[rank - 2] == 1;
    return is_readable ? view : planner.MakeCopy(view);
  };
  const View keys = get_rhs(node.input(1)).Permute(op::Transpose::MoveAxesLast({rank - 2}, rank));
  const View values = get_rhs(node.input(2));
  std::optional<MatrixBatch> bias;
  if (node.inputs().size() > 3) {
    Shape scores = queries.shape;
    scores.back() = keys.shape.back();
    bias.emplace(MakeRowsContiguous(planner.GetView(node.input(3)), planner).BroadcastTo(scores));
  }
  // Models concatenate each token's heads next. Writing them token-major makes that a view.
  const auto token_major =
      op::Transpose::MoveAxesLast(rank > 2 ? Axes{rank - 3, rank - 1} : Axes{}, rank);
  const View out = planner.AllocateTemporary(token_major.Apply(GetShape(region.result())))
                       .Permute(token_major.GetInverse());
  planner.SetView(region.result(), out);
  planner.Emit(std::make_unique<AttentionStep>(attention, queries, keys, values, std::move(bias),
                                               out, planner));
}

}  // namespace catamount::cpu
