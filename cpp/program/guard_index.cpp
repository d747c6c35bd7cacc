#include "program/guard_index.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "support/errors.hpp"

namespace feint {
namespace {

constexpr uint64_t kTableValues = 256;
constexpr size_t kMaxTableWords = size_t{1} << 23;
constexpr size_t kMaxSplits = 256;
constexpr int64_t kNone = -1;
constexpr int64_t kSeveral = -2;

/// For each node, the one variable that it reads.
std::vector<int64_t> sole_variables(const Program& program) {
  std::vector<int64_t> sole;
  for (const Node& node : program.nodes) {
    int64_t variable = node.op == Op::kVariable ? node.integer : kNone;
    if (node.op == Op::kDeadlock) variable = kSeveral;
    for (const NodeId operand : node.operands) {
      if (sole[operand] == kNone || sole[operand] == variable) continue;
      variable = variable == kNone ? sole[operand] : kSeveral;
    }
    sole.push_back(variable);
  }
  return sole;
}

/// The node's value for each value of its variable; empty if it has none for some.
std::vector<bool> truth_table(NodeId node, Range range, int64_t& value, const int64_t* state,
                              Evaluator& evaluator) {
  std::vector<bool> truth;
  try {
    for (uint64_t step = 0; step <= range.width(); ++step) {
      value = range.low + static_cast<int64_t>(step);
      evaluator.set_state(state);
      truth.push_back(evaluator.holds(node));
    }
  } catch (const Fault&) {
    return {};
  }
  return truth;
}

}  // namespace

GuardIndex::GuardIndex(const Program& program, bool use_tables) : program_(program) {
  for (const Command& command : program.commands) {
    const auto id = static_cast<uint32_t>(untested_.size());
    untested_.push_back(use_tables ? split(command.guard)
                                   : std::vector<Conjunct>{{command.guard, true}});
    if (!use_tables || !file_by_value(id)) tabled_.push_back(id);
  }
  words_ = (tabled_.size() + 63) / 64;
  if (use_tables) tabulate();
}

std::vector<GuardIndex::Conjunct> GuardIndex::split(NodeId guard) const {
  std::vector<Conjunct> conjuncts;
  std::vector<Conjunct> pending{{guard, true}};
  for (size_t splits = 0; !pending.empty();) {
    const auto [id, wanted] = pending.back();
    pending.pop_back();
    const Node& node = program_.nodes[id];
    if (node.op == Op::kNot) {
      pending.push_back({node.operands[0], !wanted});
    } else if (node.op == (wanted ? Op::kAnd : Op::kOr) &&
               splits + node.operands.size() <= kMaxSplits) {
      splits += node.operands.size();
      for (size_t index = node.operands.size(); index-- > 0;) {
        pending.push_back({node.operands[index], wanted});
      }
    } else {
      conjuncts.push_back({id, wanted});
    }
  }
  return conjuncts;
}

bool GuardIndex::file_by_value(uint32_t command) {
  for (const auto [id, wanted] : untested_[command]) {
    const Node& test = program_.nodes[id];
    if (test.op != (wanted ? Op::kEq : Op::kNe)) continue;
    const Node* variable = &program_.nodes[test.operands[0]];
    const Node* literal = &program_.nodes[test.operands[1]];
    if (variable->op != Op::kVariable) std::swap(variable, literal);
    if (variable->op != Op::kVariable || literal->op != Op::kLiteral) continue;
    const auto index = static_cast<uint32_t>(variable->integer);
    if (program_.variables[index].range.width() < kTableValues) continue;
    auto directory = std::ranges::find(directories_, index, &Directory::variable);
    if (directory == directories_.end()) directory = directories_.insert(directory, {index, {}});
    directory->commands[literal->integer].push_back(command);
    return true;
  }
  return false;
}

void GuardIndex::tabulate() {
  const std::vector<int64_t> sole = sole_variables(program_);
  Evaluator evaluator(program_);
  std::vector<int64_t> state(program_.variables.size());
  std::unordered_map<NodeId, std::vector<bool>> truths;
  std::map<uint32_t, std::vector<uint64_t>> tables;
  size_t table_words = 0;
  for (size_t bit = 0; bit < tabled_.size(); ++bit) {
    std::erase_if(untested_[tabled_[bit]], [&](const Conjunct& conjunct) {
      if (sole[conjunct.node] < 0) return false;
      const auto variable = static_cast<uint32_t>(sole[conjunct.node]);
      const Range range = program_.variables[variable].range;
      if (range.width() >= kTableValues) return false;
      const auto [entry, is_new] = truths.try_emplace(conjunct.node);
      std::vector<bool>& truth = entry->second;
      if (is_new)
        truth = truth_table(conjunct.node, range, state[variable], state.data(), evaluator);
      if (truth.empty()) return false;
      if (!tables.contains(variable)) {
        if (table_words > kMaxTableWords) return false;
        table_words += truth.size() * words_;
        tables[variable].assign(truth.size() * words_, ~uint64_t{0});
      }
      uint64_t* word = &tables[variable][bit / 64];
      for (size_t value = 0; value < truth.size(); ++value) {
        if (truth[value] != conjunct.wanted) word[value * words_] &= ~(uint64_t{1} << bit % 64);
      }
      return true;
    });
  }
  for (auto& [variable, rows] : tables) {
    tables_.push_back({variable, program_.variables[variable].range.low, std::move(rows)});
  }
}

bool GuardIndex::has_false_conjunct(uint32_t command, Evaluator& evaluator) const {
  return std::ranges::any_of(split(program_.commands[command].guard), [&](Conjunct conjunct) {
    try {
      return evaluator.holds(conjunct.node) != conjunct.wanted;
    } catch (const Fault&) {
      return false;
    }
  });
}

inline bool GuardIndex::passes(uint32_t command, Evaluator& evaluator) const {
  try {
    for (const auto [node, wanted] : untested_[command]) {
      if (evaluator.holds(node) != wanted) return false;
    }
    return true;
  } catch (const Fault& fault) {
    if (has_false_conjunct(command, evaluator)) return false;
    program_.fail(program_.commands[command].line, fault, evaluator.state());
  }
}

void GuardIndex::find_enabled(Evaluator& evaluator, Buffer<uint32_t>& enabled) const {
  const int64_t* state = evaluator.state();
  enabled.clear();
  for (size_t word = 0; word < words_; ++word) {
    uint64_t bits = ~uint64_t{0} >> (word + 1 == words_ ? 64 * words_ - tabled_.size() : 0);
    for (const Table& table : tables_) {
      bits &= table.rows[static_cast<size_t>(state[table.variable] - table.low) * words_ + word];
    }
    for (; bits != 0; bits &= bits - 1) {
      const uint32_t command = tabled_[64 * word + static_cast<size_t>(std::countr_zero(bits))];
      if (passes(command, evaluator)) enabled.push_back(command);
    }
  }
  const size_t sorted = enabled.size();
  for (const Directory& directory : directories_) {
    const auto entry = directory.commands.find(state[directory.variable]);
    if (entry == directory.commands.end()) continue;
    for (const uint32_t command : entry->second) {
      if (passes(command, evaluator)) enabled.push_back(command);
    }
  }
  if (enabled.size() > sorted) std::ranges::sort(enabled);
}

}  // namespace feint
