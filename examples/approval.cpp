// An approval with a retry, a condition and a fork.
//
//   SubmitRequest ─► ManagerApproval ─► FinanceReview ─┬─► HrCheck ────┬─► Archive
//                    (retried)          (over 1,000)   └─► LegalCheck ─┘
#include <iostream>
#include <loomwork/loomwork.hpp>
#include <stdexcept>
#include <string>
#include <vector>

using namespace loomwork;

const Var<int> amount{"amount"};
const Var<std::vector<std::string>> signatures{"signatures"};

// The two checks run at once, so they add to the list with `update`: a `set` would conflict.
void sign(Context& ctx) {
  ctx.update(
      signatures, [](std::vector<std::string>& all, const std::string& step) { all.push_back(step); }, ctx.step());
}

struct SubmitRequest {
  void operator()(Context& ctx) const { ctx.set(signatures, {}); }
};

struct ManagerApproval {
  void operator()(Context& ctx) const {
    if (ctx.attempt() == 1) throw std::runtime_error{"the directory service did not answer"};
    sign(ctx);
  }
};

struct Archive {
  void operator()(Context& ctx) const {
    std::cout << ctx.get(amount) << " approved with " << ctx.get(signatures).size() << " signatures:";
    for (const std::string& signature : ctx.get(signatures)) std::cout << ' ' << signature;
    std::cout << '\n';
  }
};

int main() {
  // clang-format off
  const Workflow approval = WorkflowBuilder{"approval"}
      .start_with<SubmitRequest>()
      .then<ManagerApproval>().with_retry(3)
      .if_([](const Variables& vars) { return vars.get(amount) > 1000; }).do_("FinanceReview", sign)
      .parallel().branch("HrCheck", sign).branch("LegalCheck", sign).join()
      .end_with<Archive>()
      .build();
  // clang-format on

  Engine engine;
  engine.run(approval, {amount = 300});
  engine.run(approval, {amount = 4500});
}
