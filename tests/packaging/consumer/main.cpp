#include <iostream>
#include <loomwork/loomwork.hpp>
#include <string>

loomwork::Workflow greeting();

int main() { std::cout << loomwork::Engine{}.run(greeting()).get(loomwork::Var<std::string>{"text"}) << '\n'; }
