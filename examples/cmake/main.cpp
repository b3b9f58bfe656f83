// Calls two models that CMake has compiled, one of them with olc's thread pool.
#include <algorithm>
#include <array>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "digits.h"
#include "iris.h"

namespace {

// Reads a digit from eight rows of eight characters, where `#` is ink.
long read_digit(const std::string &drawing, const olc_executor &pool) {
  std::array<float, DIGITS_PIXELS_COUNT> pixels{};
  for (size_t i = 0; i < pixels.size(); i++) pixels[i] = drawing.at(i) == '#' ? 16 : 0;
  std::array<float, DIGITS_SCORES_COUNT> scores{};
  std::vector<char> scratch(DIGITS_WORKSPACE_BYTES(pool.workers));
  olc_buffer workspace{scratch.data(), scratch.size(), 0};
  olc_context context{};
  context.size = sizeof context;
  context.executor = &pool;

  int32_t status = digits_infer(pixels.data(), scores.data(), &workspace, &context);
  if (status != OLC_OK) throw std::runtime_error(digits_message(status));
  return std::max_element(scores.begin(), scores.end()) - scores.begin();
}

std::string name_flower(const std::array<float, IRIS_X_COUNT> &centimetres) {
  std::array<float, IRIS_OUTPUT_PROBABILITY_COUNT> shares{};
  std::vector<char> scratch(IRIS_WORKSPACE_BYTES(1));
  olc_buffer workspace{scratch.data(), scratch.size(), 0};
  const char *label = nullptr;

  int32_t status = iris_infer(centimetres.data(), &label, shares.data(), &workspace, nullptr);
  if (status != OLC_OK) throw std::runtime_error(iris_message(status));
  return label;
}

}  // namespace

int main() {
  std::unique_ptr<olc_executor, decltype(&olc_pool_destroy)> pool(olc_pool_create(0), olc_pool_destroy);
  if (!pool) throw std::bad_alloc();
  const char *drawing =
      "...##..."
      "..####.."
      "..#..#.."
      "..#..#.."
      "..#..#.."
      "..#..#.."
      "..####.."
      "...##...";
  std::cout << "digit: " << read_digit(drawing, *pool) << '\n';
  std::cout << "flower: " << name_flower({5.0f, 3.4f, 1.5f, 0.3f}) << '\n';
}
