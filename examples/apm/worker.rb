# The Ruby end of the pipeline: sidekiq --require ./worker.rb
require "json"
require "sidekiq"

# Stands for the code that would page someone.
class AlertJob
  include Sidekiq::Worker

  def perform(alert)
    File.write(ENV.fetch("ALERT_LOG"), "#{JSON.generate(alert)}\n", mode: "a")
  end
end
