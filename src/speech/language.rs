//! The languages that Whisper knows.

use std::str::FromStr;

use crate::SpeechError;

/// Each language's code and English name.
const LANGUAGES: &str = "\
    af Afrikaans,am Amharic,ar Arabic,as Assamese,az Azerbaijani,ba Bashkir,be Belarusian,bg Bulgarian,bn Bengali,\
    bo Tibetan,br Breton,bs Bosnian,ca Catalan,cs Czech,cy Welsh,da Danish,de German,el Greek,en English,es Spanish,\
    et Estonian,eu Basque,fa Persian,fi Finnish,fo Faroese,fr French,gl Galician,gu Gujarati,ha Hausa,haw Hawaiian,\
    he Hebrew,hi Hindi,hr Croatian,ht Haitian Creole,hu Hungarian,hy Armenian,id Indonesian,is Icelandic,it Italian,\
    ja Japanese,jw Javanese,ka Georgian,kk Kazakh,km Khmer,kn Kannada,ko Korean,la Latin,lb Luxembourgish,ln Lingala,\
    lo Lao,lt Lithuanian,lv Latvian,mg Malagasy,mi Maori,mk Macedonian,ml Malayalam,mn Mongolian,mr Marathi,ms Malay,\
    mt Maltese,my Myanmar,ne Nepali,nl Dutch,nn Nynorsk,no Norwegian,oc Occitan,pa Punjabi,pl Polish,ps Pashto,\
    pt Portuguese,ro Romanian,ru Russian,sa Sanskrit,sd Sindhi,si Sinhala,sk Slovak,sl Slovenian,sn Shona,so Somali,\
    sq Albanian,sr Serbian,su Sundanese,sv Swedish,sw Swahili,ta Tamil,te Telugu,tg Tajik,th Thai,tk Turkmen,\
    tl Tagalog,tr Turkish,tt Tatar,uk Ukrainian,ur Urdu,uz Uzbek,vi Vietnamese,yi Yiddish,yo Yoruba,yue Cantonese,\
    zh Chinese";
/// Codes that systems and browsers use, and Whisper's for the same language.
const ALIASES: [(&str, &str); 3] = [("fil", "tl"), ("jv", "jw"), ("nb", "no")];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Language {
    pub code: &'static str,
    pub name: &'static str,
}

impl Language {
    pub const ENGLISH: Self = Self { code: "en", name: "English" };

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        LANGUAGES.split(',').filter_map(|entry| entry.split_once(' ')).map(|(code, name)| Self { code, name })
    }
}

impl FromStr for Language {
    type Err = SpeechError;

    /// Reads a code, an English name, or a locale such as `pt-BR`.
    fn from_str(text: &str) -> Result<Self, SpeechError> {
        let word = text.trim().split(['-', '_']).next().unwrap_or_default();
        let word = ALIASES.iter().find(|(alias, _)| word.eq_ignore_ascii_case(alias)).map_or(word, |(_, code)| code);
        let is_named = |it: &Self| word.eq_ignore_ascii_case(it.code) || word.eq_ignore_ascii_case(it.name);
        Self::all().find(is_named).ok_or_else(|| SpeechError::UnknownLanguage(format!("{text:?}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_language_is_found_by_its_code_name_or_locale() {
        for (text, code) in [("de", "de"), ("german", "de"), ("pt-BR", "pt"), ("zh_CN.UTF-8", "zh"), ("nb-NO", "no")] {
            assert_eq!(text.parse::<Language>().unwrap().code, code);
        }
        assert!("Klingon".parse::<Language>().unwrap_err().to_string().contains("Klingon"));
    }
}
