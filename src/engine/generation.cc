#include "engine/generation.h"

#include <algorithm>
#include <utility>

#include "engine/logits.h"

namespace assay {

Generation::Generation(const Request& request, const Tokenizer& tokenizer, const EngineOptions& options)
    : tokenizer_(tokenizer),
      end_tokens_(request.ignore_eos ? std::span<const Token>() : options.end_tokens),
      sampler_(request),
      text_(request.stop),
      tokens_left_(*request.max_tokens),
      drop_space_(request.starts_text && tokenizer.drops_leading_space()) {
  if (request.thinking_budget && options.thinking)
    thinking_.emplace(*options.thinking, *request.thinking_budget, request.prompt);
  if (request.transcribe) transcript_ = std::make_shared<Transcript>(Transcript{request});
}

Event Generation::advance(std::span<float> logits, std::span<float> scratch) {
  return all_finite(logits) ? say(sampler_.choose(logits, scratch, forced())) : overflow();
}

Event Generation::advance(Token drawn) {
  sampler_.count(drawn);
  return drawn == kNotFinite ? overflow() : say({forced().value_or(drawn)});
}

Event Generation::overflow() {
  return end(Finish::error,
             "The model's activations overflowed on this request; try --device cpu --kv-type f32, or check its files "
             "for damage.");
}

Event Generation::say(Sampler::Choice choice) {
  auto& [token, logprob, top, logits] = choice;
  if (transcript_) transcript_->entries.push_back({token, logprob.value(), logits, forced().has_value()});
  if (thinking_) thinking_->count(token);
  Event event{.token = token, .logprob = logprob, .top = std::move(top)};
  const bool ends = std::ranges::find(end_tokens_, token) != end_tokens_.end();
  if (!ends && !tokenizer_.is_special(token)) {
    std::string_view bytes = tokenizer_.bytes(token);
    if (std::exchange(drop_space_, false) && bytes.starts_with(' ')) bytes.remove_prefix(1);
    event.text = text_.push(bytes);
  }
  --tokens_left_;
  if (!text_.stopped() && (ends || tokens_left_ == 0)) event.text += text_.finish();
  if (ends || text_.stopped()) {
    event.finish = Finish::stop;
  } else if (tokens_left_ == 0) {
    event.finish = Finish::length;
  }
  if (event.finish && transcript_) {
    transcript_->finish = *event.finish;
    event.transcript = std::move(transcript_);
  }
  return event;
}

Event Generation::end(Finish finish, std::string error) {
  return {.text = text_.finish(), .finish = finish, .error = std::move(error)};
}

}  // namespace assay
