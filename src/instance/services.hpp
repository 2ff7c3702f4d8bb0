// What a runtime lends to its sandboxes, and what they tell it. They never see the runtime itself.
#pragma once

#include <atomic>
#include <memory>

#include "config/config.hpp"
#include "files/watch_allowance.hpp"
#include "instance/filters.hpp"
#include "limits/watcher.hpp"
#include "link/launcher.hpp"
#include "loop/workers.hpp"
#include "net/event_reporter.hpp"
#include "volumes/layers.hpp"
#include "volumes/pool_root.hpp"

namespace sbx::net {
class Service;
}

namespace sbx::instance {

class Checkpoints;
class Roots;
class Images;
class Sandbox;

// Hears of each sandbox, on the loop, in this order. One that is never claimed does not open.
class Observer {
 public:
  virtual ~Observer() = default;
  // Its making has begun. The observer must keep it until it is gone.
  virtual void on_started(std::shared_ptr<Sandbox> sandbox) = 0;
  virtual void on_opened(std::shared_ptr<Sandbox> sandbox) = 0;
  virtual void on_closing(const Sandbox& sandbox) = 0;
  // Its processes and its scratch directory are gone, and those who wait for that are about to
  // hear.
  virtual void on_ended(Sandbox& sandbox) = 0;
  virtual void on_gone(Sandbox& sandbox) = 0;

  // From a worker: what is to be told of a claimed sandbox's connections.
  virtual net::Observer network_observer(const Sandbox& sandbox) = 0;
};

// For any thread. The runtime fills it in as it opens, and empties it once every sandbox is gone.
struct Services {
  Services(config::Config settings, Observer& told);
  ~Services();

  const config::Config config;
  Observer& observer;
  std::atomic<bool> closing = false;
  volumes::State state;
  link::Identity identity;
  std::shared_ptr<loop::Loop> loop;
  std::unique_ptr<link::Launcher> launcher;
  std::unique_ptr<limits::Watcher> watcher;
  std::unique_ptr<Checkpoints> checkpoints;
  std::unique_ptr<volumes::Layers> layers;
  std::unique_ptr<Roots> roots;
  std::unique_ptr<Images> images;
  std::unique_ptr<volumes::SharedEtc> etc;
  std::unique_ptr<net::Service> network;
  Filters filters;
  files::WatchAllowance watch_allowance;
  // Apart, so that neither a long checkpoint nor a burst of claims can hold up a small read.
  loop::Workers workers{"sbx-work", 3, 5};
  loop::Workers long_workers{"sbx-long", 3, 5};
  loop::Workers image_workers{"sbx-image", 4, 4};
  loop::Workers starters{"sbx-start", 2, 2};
  loop::Workers cleaners{"sbx-clean", 2, 4};

  [[nodiscard]] volumes::Host host() const {
    return {state, identity, *etc, *launcher, config.images.host_image.has_value()};
  }
};

}  // namespace sbx::instance
