//! The design tokens, light and dark, and the fonts.

use egui::{
    Color32, Context, FontData, FontDefinitions, FontFamily, FontId, FontTweak, Margin, Shadow,
    Stroke, TextStyle, epaint::text::VariationCoords, vec2,
};

pub struct Colors {
    /// Behind the chat, behind the sidebar and code, and behind what lies on top.
    pub page: Color32,
    pub sunken: Color32,
    pub raised: Color32,
    /// These two are laid over any of those.
    pub hover: Color32,
    pub chosen: Color32,
    pub line: Color32,
    pub strong_line: Color32,
    pub text: Color32,
    pub soft: Color32,
    pub faint: Color32,
    pub accent: Color32,
    pub on_accent: Color32,
    pub green: Color32,
    pub amber: Color32,
    pub red: Color32,
    pub purple: Color32,
    pub teal: Color32,
    pub shadow: Color32,
}

const fn rgb(hex: u32) -> Color32 {
    let [_, red, green, blue] = hex.to_be_bytes();
    Color32::from_rgb(red, green, blue)
}

const DARK: Colors = Colors {
    page: rgb(0x1a1b1f),
    sunken: rgb(0x141518),
    raised: rgb(0x232429),
    hover: Color32::from_rgba_premultiplied(12, 12, 13, 12),
    chosen: Color32::from_rgba_premultiplied(22, 22, 25, 22),
    line: rgb(0x2b2d33),
    strong_line: rgb(0x3b3e46),
    text: rgb(0xe3e4e8),
    soft: rgb(0xabaeb8),
    faint: rgb(0x858994),
    accent: rgb(0x86a5ff),
    on_accent: rgb(0x11141d),
    green: rgb(0x7cc98f),
    amber: rgb(0xe5b567),
    red: rgb(0xf2837f),
    purple: rgb(0xc79bf2),
    teal: rgb(0x6cc7cf),
    shadow: Color32::from_black_alpha(110),
};

const LIGHT: Colors = Colors {
    page: rgb(0xfcfcfb),
    sunken: rgb(0xf4f4f1),
    raised: rgb(0xffffff),
    hover: Color32::from_black_alpha(10),
    chosen: Color32::from_black_alpha(18),
    line: rgb(0xe5e5e1),
    strong_line: rgb(0xd2d2cd),
    text: rgb(0x1f2126),
    soft: rgb(0x52565f),
    faint: rgb(0x6f737c),
    accent: rgb(0x3559d1),
    on_accent: rgb(0xffffff),
    green: rgb(0x1d7a3c),
    amber: rgb(0x9c5f06),
    red: rgb(0xc4322d),
    purple: rgb(0x8140bd),
    teal: rgb(0x0c7480),
    shadow: Color32::from_black_alpha(30),
};

pub fn colors(ui: &egui::Ui) -> &'static Colors {
    if ui.visuals().dark_mode { &DARK } else { &LIGHT }
}

/// A colour as a background for text.
pub fn wash(color: Color32) -> Color32 {
    color.gamma_multiply(0.11)
}

// Text sizes.
pub const SMALL: f32 = 12.0;
pub const TEXT: f32 = 13.0;
pub const PROSE: f32 = 14.0;
pub const HEADING: f32 = 16.0;
pub const TITLE: f32 = 22.0;
pub const CODE: f32 = 12.5;
pub const PROSE_LINE: f32 = 22.0;
pub const CODE_LINE: f32 = 19.0;

/// The height of a button or a list's row, and of the bar at the top of each column.
pub const CONTROL: f32 = 28.0;
pub const BAR: f32 = 44.0;
pub const RADIUS: u8 = 6;
pub const CARD_RADIUS: u8 = 10;
/// The widest that a conversation's lines get.
pub const COLUMN: f32 = 760.0;

pub fn regular(size: f32) -> FontId {
    FontId::proportional(size)
}

pub fn strong(size: f32) -> FontId {
    named("strong", size)
}

pub fn italic(size: f32) -> FontId {
    named("italic", size)
}

pub fn icons(size: f32) -> FontId {
    named("icons", size)
}

pub fn code() -> FontId {
    FontId::monospace(CODE)
}

fn named(family: &str, size: f32) -> FontId {
    FontId::new(size, FontFamily::Name(family.into()))
}

/// Call it before the first frame. Other scripts and emoji come from the system's fonts.
pub fn install(ctx: &Context) {
    use damascene_fonts_inter::{INTER_VARIABLE, INTER_VARIABLE_ITALIC};
    let mut fonts = FontDefinitions::empty();
    for (name, family, bytes, weight) in [
        ("regular", FontFamily::Proportional, INTER_VARIABLE, 400.0),
        ("strong", strong(TEXT).family, INTER_VARIABLE, 600.0),
        ("italic", italic(TEXT).family, INTER_VARIABLE_ITALIC, 400.0),
        (
            "code",
            FontFamily::Monospace,
            damascene_fonts_jetbrains_mono::JETBRAINS_MONO_VARIABLE,
            400.0,
        ),
        ("icons", icons(TEXT).family, lucide_icons::LUCIDE_FONT_BYTES, 400.0),
    ] {
        let tweak =
            FontTweak { coords: VariationCoords::new([(b"wght", weight)]), ..Default::default() };
        fonts.font_data.insert(name.into(), FontData::from_static(bytes).tweak(tweak).into());
        fonts.families.insert(family, vec![name.into(), "regular".into()]);
    }
    ctx.set_fonts(fonts);
    ctx.style_mut_of(egui::Theme::Dark, |style| apply(style, &DARK));
    ctx.style_mut_of(egui::Theme::Light, |style| apply(style, &LIGHT));
}

fn apply(style: &mut egui::Style, colors: &Colors) {
    style.text_styles = [
        (TextStyle::Small, regular(SMALL)),
        (TextStyle::Body, regular(TEXT)),
        (TextStyle::Button, regular(TEXT)),
        (TextStyle::Heading, strong(HEADING)),
        (TextStyle::Monospace, code()),
    ]
    .into();
    style.url_in_tooltip = true;
    style.interaction.selectable_labels = false;

    let spacing = &mut style.spacing;
    spacing.item_spacing = vec2(8.0, 8.0);
    spacing.interact_size = vec2(CONTROL, CONTROL);
    spacing.menu_margin = Margin::same(6);
    spacing.scroll.bar_width = 7.0;
    spacing.scroll.floating_width = 4.0;
    spacing.scroll.foreground_color = false;
    spacing.scroll.active_background_opacity = 0.0;
    spacing.scroll.interact_background_opacity = 0.0;

    let visuals = &mut style.visuals;
    visuals.panel_fill = colors.page;
    visuals.window_fill = colors.raised;
    visuals.extreme_bg_color = colors.sunken;
    visuals.window_stroke = Stroke::new(1.0, colors.strong_line);
    visuals.menu_corner_radius = 8.into();
    visuals.popup_shadow = Shadow { offset: [0, 6], blur: 20, spread: 0, color: colors.shadow };
    visuals.weak_text_color = Some(colors.faint);
    visuals.hyperlink_color = colors.accent;
    visuals.selection.bg_fill = colors.accent.gamma_multiply(0.3);
    visuals.selection.stroke = Stroke::new(1.0, colors.text);
    visuals.text_cursor.stroke = Stroke::new(1.5, colors.accent);
    // A blinking cursor would repaint an idle window.
    visuals.text_cursor.blink = false;
    let widgets = &mut visuals.widgets;
    for widget in [
        &mut widgets.noninteractive,
        &mut widgets.inactive,
        &mut widgets.hovered,
        &mut widgets.active,
        &mut widgets.open,
    ] {
        widget.bg_fill = colors.strong_line;
        widget.bg_stroke = Stroke::new(1.0, colors.line);
        widget.fg_stroke = Stroke::new(1.0, colors.text);
        widget.corner_radius = RADIUS.into();
        widget.expansion = 0.0;
    }
}
