#include "instance/services.hpp"

#include "instance/checkpoints.hpp"
#include "instance/images.hpp"
#include "instance/roots.hpp"
#include "net/network.hpp"

namespace sbx::instance {

Services::Services(config::Config settings, Observer& told)
    : config(std::move(settings)), observer(told) {}

Services::~Services() = default;

}  // namespace sbx::instance
