# A Sidekiq application for the tests and benchmarks. Each job that runs adds a line to the file $RUNS.
require "json"
require "sidekiq"

Redis.silence_deprecations = true if Redis.respond_to?(:silence_deprecations=)
Sidekiq.logger.level = Logger::WARN
RUNS = File.open(ENV.fetch("RUNS", File::NULL), "a").tap { |file| file.sync = true }

class PlainJob
  include Sidekiq::Worker

  def perform(*arguments)
    RUNS.write("#{JSON.generate(arguments)}\n")
  end
end

class FailingJob
  include Sidekiq::Worker

  def perform(*)
    raise "as intended"
  end
end

if ENV["ACTIVE_JOB"]
  require "active_job"
  ActiveJob::Base.queue_adapter = :sidekiq
  ActiveJob::Base.logger = Sidekiq.logger

  class RailsJob < ActiveJob::Base
    def perform(*arguments)
      PlainJob.new.perform(*arguments)
    end
  end
end

# Sidekiq's own poller first sleeps for some seconds.
Sidekiq.configure_server do |config|
  config.on(:startup) do
    Thread.new { loop { Sidekiq::Scheduled::Enq.new.enqueue_jobs(["schedule"]) && sleep(0.2) } }
  end
end
