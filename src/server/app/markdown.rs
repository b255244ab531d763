//! Renders a model's Markdown as HTML that runs no scripts and loads no resources.

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd, html};

pub fn html(markdown: &str) -> String {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let events = Parser::new_ext(markdown, options).map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
        // An image's URL could leak what the model has read, so the image becomes a link that needs a click.
        Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
            match link_type == LinkType::Email || regex!(r"(?i)^(?:https?://|mailto:)").is_match(&dest_url) {
                true => Event::Start(Tag::Link { link_type, title: dest_url.clone(), dest_url, id: "".into() }),
                false => Event::InlineHtml("<a>".into()),
            }
        }
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        // Drop the column alignment, because the content security policy forbids the inline styles that it needs.
        Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
        Event::SoftBreak => Event::HardBreak,
        event => event,
    });
    let mut html = String::new();
    html::push_html(&mut html, events);
    html
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn markup_stays_text_and_an_image_becomes_a_link() {
        assert_eq!(html("**a** <b>"), "<p><strong>a</strong> &lt;b&gt;</p>\n");
        assert_eq!(html("[a](JavaScript:b)"), "<p><a>a</a></p>\n");
        assert_eq!(html("![a](http://b/c)"), "<p><a href=\"http://b/c\" title=\"http://b/c\">a</a></p>\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn nothing_that_runs_or_loads_gets_through(
            text in r#"(<script>|<img src=x onerror=y>|!|\[a\]|\(javascript:a\)|\(http://a"onclick="b\)|<data:a>|```|"|\n|> |: ){0,12}"#
        ) {
            let page = dom_query::Document::from(html(&text));
            let foreign = "script, img, [onerror], [onclick], [href]:not([href^=http]):not([href^=mailto])";
            prop_assert!(!page.select(foreign).exists());
        }
    }
}
